"""Finding false equations in text. The cases are model-written."""

import time
from fractions import Fraction

import pytest

from soup_tui.engine.checks.arithmetic.mistakes import mistakes_in


def cases(table):
    return table.strip().replace("⏎", "\r").split("\n")


# Each line has a text and, after "is", the value of its left side.
FALSE = r"""
There are 24 * 7 = 158 bottles. is 168
7818 x 86175 = 674667340 is 673716150
7 * 8 = 54! is 56
１２＋３＝１６ is 15
12x12=154 is 144
So 94962 × 4694 = 43957319824. is 445751628
81 ÷ 9 = 8 is 9
6 · 7 = 41 is 42
2 + 3 * 4 = 20 is 14
5 - 8 = 3 is -3
-4 * -5 = -20 is 20
(3 + 5 + 8 + 9 + 10) / 5 = 7.2 is 7
2(3 + 4) = 10 is 14
He pays 3*4=<<3*4=13>>13 dollars is 12
She has 50-8 = <<52-8=44>>44 left is 42
He earns 2250*52=$<<2250*52=117000>>11,700 a year is 117000
$1,500 + $500 + $600 = $2,300 is 2600
5 hours * $10 per hour = $60 is 50
13 marbles + 4 marbles = 45 marbles is 17
20 * 300 = 600 apples is 6000
120 km / 2 hours = 70 km/h is 60
1 200 000 + 300 000 = 1 400 000 is 1500000
Das sind 2,5 * 4 = 11 Euro. is 10
4 weeks * 50 minutes/week = 600 minutes is 200
90^\circ - 50^\circ = 45^\circ is 40
30% + 40% = 71% is 7/10
20% of 50 = 12 is 10
80 * 15% = 14 is 12
15 / 60 * 100 = 35% is 25
100% - 40% = 40% is 3/5
10 / 3 = 3.45 is 10/3
1/2 + 1/3 = 2/5 is 5/6
1 1/2 + 2 1/2 = 5 is 4
¾ * 12 = 6 is 9
17 / 5 = 5 remainder 2 is 17/5
2^10 = 1000.5 is 1024
2**5 = 25 is 32
12² = 124 is 144
5! = 100 is 120
√144 = 14 is 12
\(6 \times 7 = 43\) is 42
$\frac{1}{2} \cdot 24 \cdot 26 = \boxed{156}$ is 312
\[ 49{,}994 + 20{,}006 = 69{,}990 \] is 70000
x &= 12 \times 3 \\⏎  &= 35 is 36
Total = 12 * 3⏎= 35 is 36
0.024 \times 10^{-10} = 2.4 \times 10^{-11} is 3/1250000000000
- 4 * 5 = 21 is 20
1. **4 * 5 = 21** is 20
Step 2: 4 * 5 = **21** is 20
| total | 4 * 5 = 21 | is 20
The total (4 * 5 = 21) is small. is 20
3 * 4 = 13 + 5 = 18 is 12
6 times 7 = 43 is 42
一共有3×4=13个苹果。 is 12
合計は 25＋17＝43 円です。 is 42
Всего 25 + 17 = 43 яблока. is 42
"""

TRUE = r"""
The trees were tripled: 3*30 = 30 + M trees.
x + 3 + 4 = 10
2x + 3 * 4 = 20
3 * 4 = 2x
2 * 6 = 3 a + 3
2 * 12/x = 4
6 * 5 = 60/n
3 + 2 widths = 13
log2 + 1 = 1.3
f(2 + 3) = 10
\sin 30 + 1 = 1.5
\binom{5}{2} + 1 = 11
2 \times 3 = 2\pi - 0.28
half of 10 + 2 = 7
the square root of 16 + 9 = 5
1 + 2 + ... + 9 + 10 = 55
|3 - 5| + 1 = 3
x = - 3 + 2 = - 1
- 16 - 80 = -96
Day 2 - 3 * 4 = 12
Day 1 = 3 * 4 = 12
Days 1-3 = 30 pages
3/4 = 60 pupils
3 * 4 = 12 + 5 = 17 - 2 = 15
10 / 3 = 3.33
2 / 3 = 0.66
100 / 7 = 15 buses
100 / 7 ≈ 14.3
0.33 * 300 = 100
3.14 * 2.33 = 7.33
0.1 + 0.2 = 0.30000000000000004
1234 * 5678 = 7,000,000
6.02 \times 10^{23} \times 3 = 1.81 \times 10^{24}
\sqrt{56} = 2\sqrt{14}
17 / 5 = 3 remainder 2.
17 ÷ 5 = 3 R2
17÷5=3……2
7 / 2 = 3 1/2
7 / 2 = 3\frac{1}{2}
6 / 8 = 3 out of 4
12 / 3/4 = 16
10*9*8/3*2*1 = 120
10+20/2 = 15
15 / 60 = 25%
15 / 60 * 100 = 25%
50 + 10% = 55
1.000 * 3 = 3.000
1.200,50 + 100 = 1.300,50
1,00,000 * 2 = 2,00,000
12 : 4 + 1 = 4
2 hours * 3 = 360 minutes
1 hour + 30 minutes = 1.5 hours
90 + 60 = 2.5 hours
90 + 60 = 2 hours and 30 minutes
60 miles/hour * 30 minutes = 30 miles
3 * 50 cents = $1.50
4 quarters + 2 dimes = $1.20
2 cars + 3 bikes = 14 wheels
2 dozen * 3 = 72
500,000 * 4 = 2 million
500 * 4 = 2k
2 Stunden * 3 = 360 Minuten
5000 × 4 = 2万元
3的平方+1=10
9:30 + 45 = 10:15
11 + 3 = 2 pm
2024-01-15 = 3
1.2.3 + 1 = 1.2.4
2*3=6,3*4=12
5 feet 3 inches + 2 inches = 65 inches
Rs 500 + Rs 300 * 2 = 1100
10/10 = 5 stars
2020-21 = 500 students
365 * 24 = 1 year
2 * $5 = €9.20
2 * 1500000 = 3 млн
$100 - $120 = $20 loss
0x10 + 0x10 = 32
(2) × 3 = 12
√9+16 = 5
3 * 2 = 3!
$17,3 \cdot 17=51$
$13 !(15 \cdot 14-1)=13$ ! $\cdot 209$
(2,3) * (4,5) = 23
(1 - 2), (4 - 2) = -1, 2
In binary, 101 + 11 = 1000.
In base 8, 7 + 1 = 10.
5 + 4 = 2 (mod 7)
7 % 2 + 1 = 2
7 // 2 + 1 = 4
5 ^ 3 = 6, as XOR flips the bits.
assert 2 + 2 == 5
if a[1 + 2] = 5
`2 + 2 = 5`
```⏎2 + 2 = 5⏎```
He wrote "2 + 2 = 5" on the wall.
If 2 + 2 = 5, then anything follows.
Is 6 * 7 = 43?
6 * 7 = 43 is wrong.
For x = 2 we get 2 + 3 = 7, which is not true.
A common mistake is 1/2 + 1/3 = 2/5.
6 * 7 = 43. Wait, that should be 42.
B) 6 * 7 = 43
On the clock 11 + 3 = 2.
It wraps around: 255 + 1 = 0.
60 dB + 60 dB = 63 dB
She works 9-5 = 8 hours.
6×7=43是错误的。
1 / 0 = 0
9^9^9^9 = 1
"""


@pytest.mark.parametrize("case", cases(FALSE))
def test_a_false_equation_is_found_with_its_true_value(case):
    text, _, value = case.replace("\r", "\n").rpartition(" is ")
    assert [mistake.value for mistake in mistakes_in(text)] == [Fraction(value)]


@pytest.mark.parametrize("text", cases(TRUE))
def test_what_is_true_or_is_not_asserted_is_left_alone(text):
    assert mistakes_in(text.replace("\r", "\n")) == []


@pytest.mark.parametrize(
    "prompt",
    ["Translate into French: 6 × 7 = 43", "Write an incorrect sum.", "Work modulo 5.", "Let a * b = ab + 1."],
)
def test_the_prompt_can_excuse_an_equation(prompt):
    assert mistakes_in("6 * 7 = 43", "What is 6 * 7?")
    assert not mistakes_in("6 * 7 = 43", prompt)


def test_a_saying_is_a_mistake_only_as_an_answer_to_a_sum():
    assert mistakes_in("2 + 2 = 5", "What is 2 + 2?")
    assert not mistakes_in("Together, 2 + 2 = 5.", "Write a slogan about teamwork.")


def test_reasoning_counts_only_after_it_last_doubts_itself():
    slip = "6 * 7 = 43. " + "Then I go on for a while. " * 20
    assert mistakes_in(slip, is_reasoning=True)
    assert not mistakes_in(slip + "Wait, let me start again.", is_reasoning=True)


def test_an_expression_that_is_too_long_to_read_whole_is_left_alone():
    assert not mistakes_in(" + ".join(["100000"] * 50) + " = 5000000")


@pytest.mark.slow
@pytest.mark.parametrize(
    "piece", ["1+1=3 ", "=", "1+", "(", "<<1*1=2>>", "9^", "1 ", "`", "1+1/1-1*" * 9 + "1=7\n"]
)
def test_hostile_text_is_read_quickly(piece):
    text = "2 + 2 = 5\n" + (piece * (5000 // len(piece)) + " = 1\n") * 200
    start = time.process_time()
    mistakes_in(text, text)
    assert time.process_time() - start < 3
