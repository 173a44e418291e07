"""What a domain name says about an address: that it is reserved, a placeholder, or a mail provider's."""

import re

# RFC 2606 and RFC 6761. The registries of many countries hold back "example" too.
_RESERVED = re.compile(r"(?:.*\.)?(?:example(?:\.[a-z]{2,3}){1,2}|example|test|invalid|localhost)")
# The nouns of which made-up domains are built, alone or as in yourcompany.com and abc-corp.com.
_GENERIC_NOUN = (
    r"(?:e?mail|domain|company|business|(?:web)?site|server|host(?:name)?|provider|app|school|university"
    r"|organi[sz]ation|org|store|shop|restaurant|brand|service|address|name|blog|project|agency|corp|inc)"
)
_PLACEHOLDER = re.compile(
    rf"(?:your|my|our|some|any|another|other|new|old|fake|test|sample|dummy|demo|abc|xyz|foo)-?{_GENERIC_NOUN}{{1,2}}"
    r"|(?:email|domain|company|business|website|site|server|host|hostname|provider|school|university|client"
    r"|organi[sz]ation|emailaddress|emailprovider|companyname|domainname|test|testing|sample|demo|dummy|fake"
    r"|placeholder|somewhere|nowhere|something|whatever|foo|bar|baz|foobar|abc|xyz|x{2,}|y{3,}|doe"
    r"|contoso|fabrikam"
    # "Example", "company", "domain" and "mail" in translated datasets.
    r"|ejemplo|exemple|exemplo|beispiel|esempio|voorbeeld|пример|示例|例子|例|例え|サンプル|예시"
    r"|(?:mi|tu|su|sua|mon|votre|ihre?|meine?)?(?:empresa|entreprise|firma|azienda|dominio|domaine|correo)"
    r"|компания|домен|(?:你的|您的|我的)?(?:公司|域名|邮箱|网站)|会社|회사)\d{0,2}"
    r"|example.*|.*-example"
)
_PLACEHOLDER_ENDINGS = (".com", ".org", ".net", ".edu", ".io", ".co", ".co.uk", ".tld", ".ext", ".xyz")
# Providers at which every short or obvious name was taken long ago.
WEBMAIL = (
    "gmail|googlemail|yahoo|hotmail|outlook|live|msn|aol|icloud|protonmail|proton|gmx|yandex|mail|qq|163|126"
)
_WEBMAIL = re.compile(WEBMAIL)
# The second level of domains such as co.uk and com.au.
_SECOND_LEVELS = frozenset(["co", "com", "org", "net", "ac", "edu", "gov", "ne", "or"])
_COMMON_TOP_LEVEL = re.compile(
    r"[a-z]{2}|xn--.+|com|org|net|edu|gov|mil|int|info|biz|name|pro|mobi|coop|aero|museum|asia|cat|eus|app|dev"
    r"|xyz|online|site|tech|store|shop|blog|cloud|club|email|live|agency|studio|digital|media|social|travel"
    r"|health|law|news|nyc|london|berlin|local|corp|lan|internal|example|test|invalid|localhost"
)
# The commonest top-level domains in other scripts.
OTHER_SCRIPT_TOP_LEVEL = (
    "中国|中國|公司|网络|香港|台灣|台湾|한국|みんな|コム|ไทย|рф|рус|укр|бг|срб|қаз|ελ|भारत|مصر|السعودية"
)


def is_reserved(domain: str) -> bool:
    return bool(_RESERVED.fullmatch(domain))


def is_placeholder(domain: str) -> bool:
    name = registered_name(domain)
    # In most countries such a name is an ordinary business's, as email.cz is.
    is_eligible = domain.endswith(_PLACEHOLDER_ENDINGS) or name.startswith(("your", "example"))
    return is_eligible and bool(_PLACEHOLDER.fullmatch(name))


def is_webmail(domain: str) -> bool:
    return bool(_WEBMAIL.fullmatch(registered_name(domain)))


def has_common_top_level(domain: str) -> bool:
    top_level = domain.rpartition(".")[2]
    return not top_level.isascii() or bool(_COMMON_TOP_LEVEL.fullmatch(top_level))


def registered_name(domain: str) -> str:
    """The label that its owner chose: "quillby" in mail.quillby.co.uk."""
    *others, name = domain.split(".")[:-1] or [domain]
    return others[-1] if others and name in _SECOND_LEVELS else name
