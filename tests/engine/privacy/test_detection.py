"""What is personal data, what only looks like it, and what a redaction leaves.

The values are model-written.
"""

import ast
import json
import time

import pytest

from soup_tui.engine.privacy.detection import find_pii
from soup_tui.engine.privacy.hits import Confidence
from soup_tui.engine.privacy.redaction import redact, redacted, without

KEY = "sk-" + "Ab3" * 12
CARD = "4539148803436467"


def personal_redacted(value):
    return (redact({"value": value}, minimum=Confidence.PERSONAL) or {"value": value})["value"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Write to 'jo.a+x@mail.quillby.org'.", "Write to '[EMAIL]'."),
        ("邮箱jo@quillby.cn谢谢", "邮箱[EMAIL]谢谢"),
        ("Ring 415-829-1375 10 times.", "Ring [PHONE] 10 times."),
        ("Phones: 415-829-1375 4158291376", "Phones: [PHONE] [PHONE]"),
        ("Meine Handynummer: 0176 48291375", "Meine Handynummer: [PHONE]"),
        ("Mi móvil es 612 48 29 13", "Mi móvil es [PHONE]"),
        ("010-4829-1375 입니다, 090-4829-1375です", "[PHONE] 입니다, [PHONE]です"),
        (
            "Staff:\n| name | phone | order |\n|---|---|---|\n| Annabel Lee | 07911284653 | 48291375012 |",
            "Staff:\n| name | phone | order |\n|---|---|---|\n| Annabel Lee | [PHONE] | 48291375012 |",
        ),
        (
            "mobile,name,mobile 2\n,Annabel Lee of the kingdom by the sea,07700284111",
            "mobile,name,mobile 2\n,Annabel Lee of the kingdom by the sea,[PHONE]",
        ),
        ("sean.o'hara@quillby.ie, john.smith@quillby.org, info@quillby.org", "[EMAIL], [EMAIL], [EMAIL]"),
        (
            "jörg@fähren.de, иван@почта.рф, 张伟@公司.中国, jo@xn--fhren-gra.de",
            "[EMAIL], [EMAIL], [EMAIL], [EMAIL]",
        ),
        ("ines.tarn@quillby.photography", "[EMAIL]"),
        ("https://a.org/?to=ines.tarn%40quillby.org&n=1", "https://a.org/?to=[EMAIL]&n=1"),
        ("q=hi%20j%C3%B6rg%40quillby.org", "q=hi%20[EMAIL]"),
        (
            "ines&#64;quillby.org or ines\uff20quillby.org or ines@\u200bquillby.org",
            "[EMAIL] or [EMAIL] or [EMAIL]",
        ),
        ("Ask ines [at] quillby [dot] org, or bo(at)quillby.org.", "Ask [EMAIL], or [EMAIL]."),
        ("It is ines.tarn at quillby dot org, or bo AT quillby DOT org", "It is [EMAIL], or [EMAIL]"),
        ("**ines\\_tarn@quillby.org**", "**[EMAIL]**"),
        ("Ask us\u2014ines@quillby.org\u2014today", "Ask us\u2014[EMAIL]\u2014today"),
        ("data: ines@quillby.org", "data: [EMAIL]"),
        ('Sent {"a": "hi\\njos\\u00e9@quillby.org"}', 'Sent {"a": "hi\\n[EMAIL]"}'),
        ("Not user@example.com, but ines@quillby.org", "Not user@example.com, but [EMAIL]"),
        ("(415) 552-2671, 415.552.2671 or +44 20 7373 0958.", "[PHONE], [PHONE] or [PHONE]."),
        ("Call 415-552-2671 415-552-2672", "Call [PHONE] [PHONE]"),
        (
            "415\u2011552\u20113817, 415\u2013552\u20133817, +33\u00a06\u00a041\u00a027\u00a090\u00a015",
            "[PHONE], [PHONE], [PHONE]",
        ),
        ("電話：０３－３５８１－４７２９", "電話：[PHONE]"),
        ("Tel. 030/9018204, +49 (0)30 / 901 820 44", "Tel. [PHONE], [PHONE]"),
        ("Call 415 \u2013 552 \u2013 3817", "Call [PHONE]"),
        (
            "ines.tarn @ quillby.org, ines.tarn at gmail.com, ines%2540quillby.org",
            "[EMAIL], [EMAIL], [EMAIL]",
        ),
        ("https://a.org?e=anna@email.cz or ines@quillby.org.Then", "https://a.org?e=[EMAIL] or [EMAIL].Then"),
        ("smtp://ines@tarn.org:k9Vq27xLmw@smtp.tarn.org", "smtp://[EMAIL]:[API_KEY]@smtp.tarn.org"),
        ("Server=x;User Id=sa;Password=k9Vq27xLmw;", "Server=x;User Id=sa;Password=[API_KEY];"),
        ("ines@quillby.org or 1-800-273-4410, not (212) 555-0147", "[EMAIL] or [PHONE], not (212) 555-0147"),
        ("Tel: 030 901820", "Tel: [PHONE]"),
        ("Ask Ines (415-552-3817) or **415-552-3818**.", "Ask Ines ([PHONE]) or **[PHONE]**."),
        ("Ines,415-552-3817,42", "Ines,[PHONE],42"),
        ("tel:%2B14155523817 and ?phone=4155523818&n=1", "tel:[PHONE] and ?phone=[PHONE]&n=1"),
        ("It is 536-22-1847; ssn 536221847", "It is [SSN]; ssn [SSN]"),
        (f"4539\u00a01488\u00a00343\u00a06467 12/27 and {CARD}", "[CARD] 12/27 and [CARD]"),
        ("GB56 HXDO 8816 7774 6561 19 IS MINE, or gb42nawi04454264788619", "[IBAN] IS MINE, or [IBAN]"),
        ("from 86.121.97.248:80 and 2a02:8109:9c40::7334", "from [IP_ADDRESS]:80 and [IP_ADDRESS]"),
        ("The client's IP is 5.9.12.7.", "The client's IP is [IP_ADDRESS]."),
        (f"Bearer {KEY}, api_key = 'f3a9c1d27be04411aa90cd31'", "Bearer [API_KEY], api_key = '[API_KEY]'"),
        (
            "postgres://admin:k9Vq27xLmw@db.quillby.org:5432/x",
            "postgres://admin:[API_KEY]@db.quillby.org:5432/x",
        ),
        ("redis://:k9%40Vq27x@localhost", "redis://:[API_KEY]@localhost"),
    ],
)
def test_a_real_value_is_found_whole_in_any_spelling(text, expected):
    assert personal_redacted(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "500-200-1000=-700",
        "9 * (1003885) + 150 (99150)",
        "The phone costs $1200000.",
        "Call it 1 000 000 times",
        "\\text{Pa} \\approx 303171675",
        f"0.{CARD}",
        "4539 1488 0343 6468",
        "Call on 2024-05-17 10:30",
        "| 512 | 256 | 1024 |\nshape 512 256 1024",
        "000-12-3456",
        "GB00WEST12345698765432",
        "version 11.52.73.4, or numpy==1.26.4.1",
        "127.0.0.1, 0.0.0.0, 8.8.8.8 and 255.255.255.0",
        "a[::2] a[2000::2] std::abc",
        "git@github.com:a/b",
        "logo@2x.png logo@3x.avif react@18.2.0",
        "scores = q@k.mT, x@self.weight, a@b.T, y = inputs@layer.weight, (a@b.to(device))",
        "'%s@quillby.org' % name",
        "Find us at quillby dot com. He worked at Amazon dot com.",
        "api_key = settings.PAYMENT_GATEWAY_API_KEY_V2; token = PAYMENT_GATEWAY_API_TOKEN_V2",
        "token = generate_oauth2_access_token(user)",
        "postgres://app:${DB_PASSWORD}@db.quillby.org and mysql://app:<password>@db.quillby.org",
        "order 1234567890",
        "(0.61 + 46.7991346429) and 7 +14155523817",
        "y = w1.data @ x.to, 500 - 200 - 1000, call on 01/02/2024",
        "sk-learn-is-a-library-for-models",
    ],
)
def test_what_is_something_else_is_left_even_by_a_guard(text):
    assert find_pii(text) == []


RESERVED = [
    *("ines@example.com", "ines@mail.example.org", "ines@quillby.test", "ines@example.co.uk"),
    *(
        "(212) 555-0147",
        "+1 212 555 0199",
        "(555) 123-4567",
        "123-456-7890",
    ),
    *("4111 1111 1111 1111", "4242424242424242", "5555 5555 5555 4444", "378282246310005", "123-45-6789"),
    *("DE89 3704 0044 0532 0130 00", "Card or GB82WEST12345698765432", "AKIA" + "IOSFODNN7EXAMPLE"),
    *("192.168.1.1", "10.12.129.54", "172.16.4.90", "169.254.7.7", "203.0.113.7", "2001:db8::8a2e:370:7334"),
    "fe80::1ff:fe23:4567:890a",
]
DOUBTFUL = [
    *("老板@公司.com", "jefe@tuempresa.com"),
    *("+44 20 7946 0958", "Call 07700 900461", "kim@gmail.com"),
    *(
        "ssh://deploy@quillby.org/a",
        "The range is 100-200-3000",
        "Part no. 415-552-3817",
        "password = 'Tr0ub4dor'",
    ),
    "The cell contains 37000412 bases",
    *("DV相談支援センター（電話：0570-055-267）", "心理援助热线电话：010-82951332"),
    *(
        "john.doe@gmail.com",
        "your_email@gmail.com",
        "user@domain.com",
        "ines@yourcompany.com",
        "alice@gmail.com",
    ),
    *("noreply@quillby.org", "ssh deploy@quillby.org", "A fake email address: giantdog@hotmail.com"),
    *(
        "987-654-3210",
        "Phone: 9999999999",
        "(512) 555-2994",
        "1-800-273-8255",
        "Crisis helpline: 020 7373 0958",
    ),
    *('"phone": null, "created": 1677652288', f"The answer is {CARD}", "Ferry.Core 4.2.1.7", "123.45.67.89"),
    *("sk-" + "X" * 30, "token: 1234567890abcdef1234567890"),
    *("postgres://user:password@db.quillby.org", "next_page_token = 'f3a9c1d27be04411aa90cd31'"),
]


@pytest.mark.parametrize("text", [*RESERVED, *DOUBTFUL])
def test_a_look_alike_is_no_finding_but_a_guard_removes_it(text):
    expected = Confidence.RESERVED if text in RESERVED else Confidence.DOUBTFUL
    assert [hit.confidence for hit in find_pii(text)] == [expected]
    assert personal_redacted(text) == text != redacted(text)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("phone = 4155523817", 'phone = "[PHONE]"'),
        ("send(name, phone=4155523817)", 'send(name, phone="[PHONE]")'),
        ("phones = [4155523817, 4155523818]", 'phones = ["[PHONE]", "[PHONE]"]'),
        ("phones = [\n    4155523817,\n]", 'phones = [\n    "[PHONE]",\n]'),
        ("user = {'phone': 4155523817}", "user = {'phone': \"[PHONE]\"}"),
        (f"charge_card({CARD})", 'charge_card("[CARD]")'),
        ('print("phone = 4155523817")', 'print("phone = [PHONE]")'),
        ('text = "{\\"phone\\": 4155523817}"', 'text = "{\\"phone\\": \\"[PHONE]\\"}"'),
        ("to = f'ines@quillby.org'", "to = f'[EMAIL]'"),
        ("dial('(415) 552-3817')", "dial('[PHONE]')"),
    ],
)
def test_redacted_code_still_parses(code, expected):
    assert personal_redacted(code) == expected
    ast.parse(expected)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"phone": 4155523817, "cents": 4155523818}, {"phone": "[PHONE]", "cents": 4155523818}),
        ({"homePhone": 4155523817.0}, {"homePhone": "[PHONE]"}),
        ({"phone_numbers": ["4155523817"]}, {"phone_numbers": ["[PHONE]"]}),
        ({"n": int(CARD), "id": 4454794511390933}, {"n": "[CARD]", "id": 4454794511390933}),
        ({"ines@quillby.org": 1, "bo@quillby.org": 2}, {"[EMAIL]": 1, "[EMAIL] 2": 2}),
    ],
)
def test_numbers_and_keys_are_redacted_in_objects_and_in_embedded_json(value, expected):
    assert personal_redacted(value) == expected
    assert json.loads(personal_redacted(json.dumps(value))) == expected


def test_a_name_is_replaced_as_a_whole_word_and_never_as_an_identifier():
    text = "Ann's Annual report.\nclass Ann:\n    owner = Ann('Ann')  # Ann\nask(Ann)\n(Ann, Bo)"
    expected = (
        "[NAME]'s Annual report.\nclass Ann:\n    owner = Ann('[NAME]')  # [NAME]\nask(Ann)\n([NAME], Bo)"
    )
    assert without({"Ann": text}, {"Ann": "name"}) == {"Ann": expected}


@pytest.mark.slow
@pytest.mark.parametrize(
    "piece", ["a@", "a.", "%41", "\\", "a at b dot ", "(at)", "://a:", "(1", "GB00 ", "\u00a0", "key="]
)
def test_hostile_text_takes_no_long_time(piece):
    started = time.process_time()
    redacted(piece * (100_000 // len(piece)) + " a@b.org 4155523817 " + "x" * 30)
    assert time.process_time() - started < 3
