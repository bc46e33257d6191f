"""`surehand doctor`."""

import json
from dataclasses import asdict, dataclass


@dataclass(kw_only=True)
class Doctor:
    """Check this installation by using each part of it, and say how to mend what fails."""

    json: bool = False
    """Print the findings as one JSON object."""

    def execute(self) -> int:
        from surehand.evaluation.health import examine

        findings = []
        for finding in examine():
            findings.append(finding)
            if not self.json:
                print(f"{'ok    ' if finding.ok else 'FAILED'}  {finding.name:12} {finding.detail}", flush=True)
        healthy = all(finding.ok for finding in findings)
        if self.json:
            print(json.dumps({"ok": healthy, "checks": [asdict(finding) for finding in findings]}))
        return 0 if healthy else 1
