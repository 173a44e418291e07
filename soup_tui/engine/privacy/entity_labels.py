"""Says which kind of personal data a token classifier's label means, in the common labelling schemes."""

import re

# A label is matched whole, in lower case and without separators.
_LABELS = {
    "name": r"per|pers|person|patient|doctor|staff|hcw"
    r"|(?:person|full|first|last|middle|given|family|sur|nick|user|account)?name(?:student|\d)?",
    "place": r"loc|location|gpe|fac|city|town|county|state|country|street(?:name|address)?"
    r"|building(?:num|number)?"
    r"|(?:secondary|sec)?address|zip(?:code)?|post(?:al)?code|(?:nearbygps)?coordinates?|geocoord",
    "personal_id": r"id|id(?:card)?(?:num|number)?|(?:us)?(?:passport|drivers?licen[cs]e)(?:num|number)?"
    r"|(?:tax|account|medicalrecord|usbank)(?:id|num|number)|nationalid|licenseplate|dob|bod|dateofbirth|birthdate",
    "email": r"email(?:address)?",
    "phone": r"tel|(?:tele)?phone(?:num|number)?|fax(?:number)?",
    "ssn": r"(?:us)?ssn|social(?:security)?(?:num|number)",
    "card": r"credit(?:debit)?card(?:num|number)?",
    "iban": r"iban(?:code)?",
    "ip_address": r"ip(?:address|v4|v6)?",
    "api_key": r"pass|password|(?:api)?key|secret",
}
_PATTERNS = {kind: re.compile(labels) for kind, labels in _LABELS.items()}
# The position within an entity, in the BIO, BIOES and BILOU schemes.
_POSITION = re.compile(r"\A[BIESLU][-_]|[-_][BI]\Z")


def entity_type(label: str) -> str:
    """A label without its position: PER for B-PER."""
    return _POSITION.sub("", label)


def kind_of_label(label: str) -> str | None:
    """The kind that a label means, or None for one such as O or ORG, which is not personal data."""
    entity = entity_type(label).lower().removeprefix("private_")
    # Fine-grained schemes write a subtype after the type, as in person-actor.
    for name in (re.sub(r"[\W_]", "", entity), entity.partition("-")[0]):
        for kind, pattern in _PATTERNS.items():
            if pattern.fullmatch(name):
                return kind
    return None
