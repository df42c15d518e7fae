"""Recognizes secrets by the name that they are given, or by their form."""

import re

MASK = "***"

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ISSUERS = (
    "access|api|auth|aws|bot|refresh|sas|security|session|anthropic|azure|comet|databricks|gemini"
    "|gh|github|gitlab|hf|hub|huggingface|kaggle|mlflow|neptune|openai|slack|wandb|encryption"
    "|license|signing|ssh|subscription"
)
_SECRET_NAME = re.compile(
    r"password|passwd|passphrase|(api|access|private|secret|account)_?key|secret$"
    r"|(^|_)(secrets?|credentials?|creds|authorization|bearer|cookies?)(_|$)"
    r"|(^|(^|_)(admin|db|mail|mysql|pg|proxy|redis|smtp|user)_?)pass$|(^|_)pwd?$"
    rf"|(^|_)({_ISSUERS})_?(token|key|pat)s?(_|$)|(^|_)(token|key)_({_ISSUERS})$"
)
_AMBIGUOUS_LAST_WORDS = {"auth", "jwt", "key", "keys", "pass", "pat", "sig", "signature"}
_METADATA_LAST_WORDS = {
    *("bits", "count", "dim", "dir", "directory", "env", "file", "len", "length", "limit", "loss"),
    *("method", "mode", "name", "path", "policy", "size", "type", "var", "weight"),
}
_VOCABULARY_WORDS = {
    *("avg", "blank", "bos", "bpe", "char", "class", "cls", "end", "eos", "first", "image", "last"),
    *("mask", "max", "mean", "min", "none", "pad", "patch", "placeholder", "pool", "sep", "sos"),
    *("special", "start", "stop", "sum", "unk", "word"),
}
"""Words that mark a `token` as a model's, in its name or as its value."""
_SPECIAL_TOKEN = re.compile(r"<[^<>]{1,24}>|\[\w{1,16}\]|\W{1,4}")
_READABLE_PART = re.compile(
    r"[A-Za-z]?[a-z]{0,14}([A-Z][a-z]{2,14}){0,3}\d{0,4}|[A-Za-z\d]{1,3}|\d{1,4}[a-z]{1,2}"
)
"""A word between separators, as in `layer4.1.conv2` or `val/mAP`. Random strings do not match."""

_USERINFO = re.compile(r"(?<=://)[^\s/\"']*@|(?<=://)[^\s/\"':@]+:(?!\d+/)[^\s\"'@]+@")
_PUBLIC_USERINFO = re.compile(r"(?i)((abfss?|wasbs?)://[\w$-]+|://git)@$")
"""An Azure container, or the login that every user of a Git host shares."""
_ASSIGNMENT = re.compile(
    r"(?<![\w-])(?P<name>[\w-]{1,64}+)(?P<separator>[\"']?[ \t]*[=:][ \t]*|(?<=\w)[ \t]+)"
    r"(?=(?P<quote>[\"'])?(?P<value>(?(quote)[^\"'\n]+|(?:(?:Bearer|Basic|Token) )?[^\s&;\"']+)))"
)
_SECRET_FORMS = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(-----END [A-Z ]*PRIVATE KEY-----)?"
    r"|(?<=Bearer )[\w.~+/=-]{8,}|(?<=:)[^\s:@]+(?=@(tcp|unix)\()"
    r"|((?<=\s-u )|(?<=--user ))[^\s:]+:\S+"
    r"|(?<=hooks\.slack\.com/services/)[\w/]+|(?<=discord\.com/api/webhooks/)[\w/-]+"
    r"|(?<![\w-])((hf|gh[opsur])_[A-Za-z0-9]{20,}|(github_pat_|glpat-|sk-|xox[abprs]-)[\w-]{20,}"
    r"|A[KS]IA[A-Z0-9]{16}|AIza[\w-]{30,}|dapi[0-9a-f]{32}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"
)


def has_secret_name(name: str) -> bool:
    """Return whether every value named `name` is a secret, as with `db_password`."""
    words = _split_words(name)
    return bool(_SECRET_NAME.search("_".join(words))) and words[-1] not in _METADATA_LAST_WORDS


def is_secret(name: str, value: str, *, is_searched: bool = False) -> bool:
    """Return whether `value` as a whole is a secret.

    The value decides for names that models also use, such as `pad_token` or `label_key`.
    `is_searched` says that it is one of several choices, which credentials rarely are.
    """
    if not value or not (words := _split_words(name)):
        return False
    if has_secret_name(name):
        return True
    if words[-1].endswith("token"):
        if _SPECIAL_TOKEN.fullmatch(value) or value.lower() in _VOCABULARY_WORDS:
            return False
        has_model_name = is_searched or not _VOCABULARY_WORDS.isdisjoint(words)
        return not (has_model_name and (is_readable(value) or len(value) < 8))
    is_token_name = words[-1] == "tokens" or words[-2:] == ["token", "value"]
    is_ambiguous = is_token_name or words[-1] in _AMBIGUOUS_LAST_WORDS
    return is_ambiguous and not (is_readable(value) or _SPECIAL_TOKEN.fullmatch(value))


def is_readable(value: str) -> bool:
    """Return whether `value` is made of words and small numbers."""
    return all(map(_READABLE_PART.fullmatch, re.split(r"[\W_]+", value)))


def find_secret_spans(text: str) -> list[tuple[int, int]]:
    """Return the start and end of each secret inside `text`, except in a URI's user information."""
    spans = [match.span() for match in _SECRET_FORMS.finditer(text)]
    for match in _ASSIGNMENT.finditer(text):
        name, separator, value = match["name"], match["separator"], match["value"]
        if separator.isspace():
            is_assignment = name.startswith("--") and not value.startswith("--")
        else:  # In prose, a colon also follows words such as "token".
            is_explicit = "=" in separator or match["quote"] or has_secret_name(name)
            is_assignment = is_explicit or not is_readable(value)
        if is_assignment and not value.startswith(MASK) and is_secret(name, value):
            spans.append(match.span("value"))
    return sorted(spans)


def list_embedded_secrets(text: str) -> list[str]:
    """Return the substrings of `text` that `redact_text` removes, without user names."""
    userinfos = (match[0] for match in _USERINFO.finditer(text) if not _is_public(match))
    passwords = [userinfo.removesuffix("@").split(":", 1)[-1] for userinfo in userinfos]
    return passwords + [text[start:end] for start, end in find_secret_spans(text)]


def is_redaction_of(stored: str, real: str) -> bool:
    """Return whether masking parts of `real` can give `stored`."""
    if re.fullmatch(rf"{re.escape(MASK)}[\w-]+", stored):
        return True
    pattern = ".+".join(map(re.escape, stored.split(MASK)))
    return any(re.fullmatch(pattern, text) for text in (real, _USERINFO.sub("", real)))


def redact_text(text: str) -> str:
    """Return `text` without the secrets that can be recognized in it."""
    text = _USERINFO.sub(lambda match: match[0] if _is_public(match) else "", text)
    parts, position = [], 0
    for start, end in find_secret_spans(text):
        if start >= position:
            parts += [text[position:start], MASK]
        position = max(position, end)
    return "".join([*parts, text[position:]])


def _is_public(userinfo: re.Match[str]) -> bool:
    start = max(userinfo.start() - len("abfss://"), 0)
    return bool(_PUBLIC_USERINFO.search(userinfo.string[start : userinfo.end()]))


def _split_words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]
