"""Headless Chromium, driven through its DevTools protocol. Clicks are real mouse events."""

import base64
import json
import os
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from urllib.request import ProxyHandler, build_opener

from websockets.sync.client import connect

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
PATIENCE = 60  # seconds
FLAGS = (
    "--headless --disable-quic --no-first-run --disable-background-networking --disable-component-update "
    "--disable-sync --disable-extensions --no-proxy-server --use-angle=swiftshader --enable-unsafe-swiftshader "
    "--remote-debugging-port=0"
)
# Without a GPU each frame is costly, so the page gets only a few in a second.
FEW_FRAMES = """
window.requestAnimationFrame = draw => setTimeout(() => draw(performance.now()), 700);
window.cancelAnimationFrame = clearTimeout;
"""


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


class Tab:
    def __init__(self, link):
        self._link, self._count = link, 0

    def send(self, method, **params):
        self._count += 1
        self._link.send(json.dumps({"id": self._count, "method": method, "params": params}))
        while (reply := json.loads(self._link.recv(PATIENCE))).get("id") != self._count:
            pass
        return reply["result"]

    def evaluate(self, expression):
        return self.send("Runtime.evaluate", expression=expression, returnByValue=True)["result"].get("value")

    def open(self, url):
        self.send("Page.navigate", url=url)

    def shows(self, text):
        return text in (self.evaluate("document.body?.innerText") or "")

    def box_of(self, element):
        """Return the (left, top, width, height) of the element that a JavaScript expression gives, once it exists."""
        numbers = "(box => box && [box.left, box.top, box.width, box.height])"
        return eventually(lambda: self.evaluate(f"{numbers}(({element})?.getBoundingClientRect())"))

    def click(self, x, y):
        for kind in ("mouseMoved", "mousePressed", "mouseReleased"):
            button = "none" if kind == "mouseMoved" else "left"
            self.send("Input.dispatchMouseEvent", type=kind, x=x, y=y, button=button, clickCount=1)

    def press(self, label):
        match = f"each => each.innerText == {json.dumps(label)} && !each.disabled"
        left, top, width, height = self.box_of(f"[...document.querySelectorAll('button')].find({match})")
        self.click(left + width / 2, top + height / 2)

    def screenshot(self):
        return base64.b64decode(self.send("Page.captureScreenshot")["data"])


@contextmanager
def chromium(folder, width, height):
    as_root = ["--no-sandbox"] * (os.geteuid() == 0)
    command = [CHROMIUM, *FLAGS.split(), *as_root, f"--user-data-dir={folder}", "about:blank"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True) as process:
        try:
            announced = folder / "DevToolsActivePort"
            port = eventually(lambda: announced.exists() and announced.read_text().split())[0]

            def pages():
                with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/json") as reply:
                    return [each for each in json.load(reply) if each["type"] == "page"]

            with connect(eventually(pages)[0]["webSocketDebuggerUrl"], max_size=None, proxy=None) as link:
                tab = Tab(link)
                size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
                tab.send("Emulation.setDeviceMetricsOverride", **size)
                tab.send("Page.enable")
                tab.send("Page.addScriptToEvaluateOnNewDocument", source=FEW_FRAMES)
                yield tab
        finally:
            os.killpg(process.pid, signal.SIGKILL)
