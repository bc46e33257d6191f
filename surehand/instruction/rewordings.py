"""Common wordings that the grammar lacks, each with the closest one that it has. They are offered, never followed."""

import re

_VERB = r"(?:put|place|move|drop|pick up|pick|fetch|get|take|grab|bring|touch)"
_START = r"(?:^|(?<=then )|(?<=[,.] )|(?<=and )|(?<=please )|(?<=you ))"
PHRASE_END = r"(?= (?:in|into|on|onto|to|next|beside|then|and|[,.])(?= |$)|$)"
_WORD = rf"(?!(?:the|an?|in|into|on|to|then|and|{_VERB}) )[\w']+"
_NAME = rf"(?:{_WORD} ){{0,4}}?{_WORD}"
_NOT = r"(?:do not|don'?t|never)"

REWORDINGS = tuple(
    (re.compile(rf"(?<!\S)(?:{pattern})(?!\S)"), replacement)
    for pattern, replacement in (
        # A negation keeps its sense: what was not to be moved becomes an exception, or leaves the order.
        (
            rf"^(?:please )?(?:{_NOT} {_VERB}|not) (?:the |an? |any )?({_NAME}){PHRASE_END}",
            r"put everything except the \1",
        ),
        (rf"(?:[,.] )?(?:but |and |then )?(?:{_NOT} {_VERB}|leave|keep) [^,.]*?(?= then| [,.]|$)", ""),
        (rf"(?<!^)(?:, )?(?:but not|and not|not|instead of|rather than) the {_NAME}(?: ,)?{PHRASE_END}", ""),
        (r"anything", "everything"),
        (r"all (but|except)", r"everything \1"),
        (r"besides|save|minus(?= the )|without(?= the )|aside from", "except"),
        (rf"(?:the|an?) ({_NAME}) (?:that|which) (?:is not|isn'?t) (\w+)", r"a \1 except the \2 one"),
        (r"(?:that|which) (?:are not|aren'?t) (\w+)", r"except the \1 ones"),
        (rf"(?:the|an?) non (\w+) ({_NAME}){PHRASE_END}", r"a \2 except the \1 one"),
        # Verbs
        (r"clear the table of (?:all )?(?:the )?(.+)", r"put all the \1"),
        (
            rf"{_START}(?:throw|toss|chuck|discard|bin|dump|remove|clear|put)(?: away| out| down)?(?= the| an? | all)",
            "put",
        ),
        (rf"{_START}(?:(?:give|hand|pass) me|lift(?: up)?|find|(?:may|can|could) i have)", "fetch"),
        (r"(?:clean|tidy)(?: up)?(?= the)", "clear"),
        (r"(?:clean|tidy|clear) up$|clear everything(?: away)?$", "clear the table"),
        (rf"(?:fill|load|pack) (the {_NAME}) with (.+)", r"put \2 in \1"),
        # Counts
        (r"a couple(?: of)?|some|several|a few|a lot of|lots of|many", "two"),
        (r"(?:about|around|roughly|approximately|at least|at most|up to) (\w+)", r"\1"),
        (r"one by one|one at a time", ""),
        (r"the rest|what's left|what is left", "everything else"),
        (rf"(?:the |an? )?({_NAME}) (?:x ?(\d+)|(\d+)x){PHRASE_END}", r"\2\3x \1"),
        (rf"(?:the |an? )?({_NAME}) twice", r"2x \1"),
        # Selectors
        (r"the (left|right)(?: hand)?(?= (?!of|hand|side|next|in |on ))", r"the \1most"),
        (rf"the ({_NAME}) (?:on|to|at) the (?:far )?(left|right)(?! of| hand| side)", r"the \2most \1"),
        (r"(left|right)(?: hand)? side of", r"\1 of"),
        (r"(tall|short|larg|bigg|small)er", r"\1est"),
        (r"highe(?:st|r)", "tallest"),
        (r"lowe(?:st|r)", "shortest"),
        (r"(?:near|nearer|closer|close|adjacent)(?: to)?|(?:near)?by|next to|beside|touching", "nearest to"),
        (r"(?:far|farther|further)(?: away)? from", "farthest from"),
        # Destinations
        (
            r"(?:near|close|adjacent)(?: to)?|(?:near)?by|next(?! to)|against|in front of|behind|opposite|under",
            "next to",
        ),
        (rf"between (the {_NAME}) and the {_NAME}{PHRASE_END}", r"next to \1"),
        (r"upon|atop|above|over|on top(?= the)", "on"),
        (r"within", "in"),
        (r"(?<!thest )away(?! from)|(?:on|onto) the (?:table|floor|ground)$", "in the bin"),
        (rf"(in|into) ((?:the )?{_NAME}) from (the {_NAME}){PHRASE_END}", r"from \3 \1 \2"),
        # Links
        (r"&|\+|plus|as well as|(?:along |together )?with(?= the | an? )", "and"),
        (rf"(?:and )?(?:then|and)(?: {_VERB})?$", ""),
    )
)
