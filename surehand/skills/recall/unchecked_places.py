"""The one use of memory as evidence: a search may leave out a few tight places that an earlier order saw empty.

The model is meant to be pessimistic. Before each order, a person sets down the very object that it names with the
chance `ARRIVAL_CHANCE`, and does so in a small part of the table that includes every place still unseen. As the trust
in a place falls, with time and with each change that is seen, that chance rises to 1.
"""

from surehand.perception.belief.memory import ARRIVAL_CHANCE
from surehand.skills.recall.leads import leads_in
from surehand.skills.situation import Situation

FAVOURED_SHARE = 0.1  # the share of the table within which the person is assumed to set the object down
MAX_DOUBT = 0.01  # with more doubt than this, the places must be looked at, whatever `alpha_final` allows
ROOMY = 0.9  # a place with more `hiding` could hold an object 2 cm larger than the smallest, and is never left out
MIN_VIEWS = 2  # one frame never suffices, since a person may know where the camera cannot see


def doubt_of_skipping(situation: Situation) -> float | None:
    """Return the chance that a match stands in the places that are still unseen, or None if they must be searched."""
    recall, hiding = situation.belief.recall, situation.hiding
    if recall is None or len(situation.belief.current_views) < MIN_VIEWS or not 0 < hiding.max() <= ROOMY:
        return None
    room, trust = hiding.sum(axis=2), recall.memory.searched * recall.calm
    if not trust[room > 0].all():  # no order has seen one of the places
        return None
    # A match that has left its place, or whose place has not been checked, may well be what is hidden.
    if any(lead.old in recall.gone or lead.old in recall.unchecked for lead in leads_in(situation, recall)):
        return None
    doubt = float((room * (1 - trust * (1 - ARRIVAL_CHANCE))).sum() / (FAVOURED_SHARE * room.size))
    return doubt if doubt <= MAX_DOUBT else None
