"""Words that say nothing about a topic. They end a phrase."""

_ENGLISH = """
able about above according across actually additionally after again against all allow allows almost along
already also although always am among an and another any anyone anything are around as ask asked at
available away back based be became because become been before being below best better between both but by
called came can cannot certain certainly come comes could did different do does doing done down due during
each either else enough ensure especially etc even ever every everything example examples few finally first
five follow following follows for found four from further gave get gets getting give given gives go goes
going good got great had has have having he hello help helps her here hers herself hi him himself his how
however if important in include includes including indeed instead into is it its itself just keep know known
last later least less let like likely little look lot made make makes making many may maybe me means might
more most much must my myself named need needed needs neither never next no none nor not nothing now of off
often oh okay on once one ones only or other others otherwise our out over overall own per perhaps please
possible provide provided provides put quite rather really said same say says second see several shall she
should simply since so some someone something sometimes specific still such sure take takes tell than thank
thanks that the their them themselves then there therefore these they thing things think third this those
though three through thus to together too took try two under until up upon us use used uses using usually
various very via want wanted wants was way ways we well went were what whatever when where whether which
while who whom whose why will with within without would yes yet you your yours yourself
"""
# The commonest function words of French, German, Italian, Portuguese, Russian and Spanish.
_EUROPEAN = """
aux avec ce ces cette chaque combien dans de des du elle en est et fait il ils la le les leur lui mais par
pas plus pour que qui sa ses si sont sur un une vous aber als auch auf aus bei das dass dem den der die ein
eine einem einen einer er es für hat ich ihr ihre im ist mit nach nicht oder pro sein seine sich sie sind
und viel viele vom von wenn werden wie wird zu zum zur che con da del della di gli non più sono una com como
dos em não os para por seu sua um uma al cada cuál cuántas cuánto cuántos el ella esta este las lo los más
pero qué se su sus tiene без был была были было во все для его если ему есть её за из которые или как на не
он она они от по при сколько со так то же чем что это
"""
STOP_WORDS = frozenset(f"{_ENGLISH} {_EUROPEAN}".split())
# The stop words that may stand inside a phrase, as in "point of view".
CONNECTORS = frozenset({"of", "and", "de"})

# Chinese is written without spaces, so these are looked for anywhere. Only characters that are seldom part
# of a content word are listed alone.
CHINESE_STOP_WORDS = """
一个 一些 一种 一下 一样 一定 一般 一起 一篇 一份 一段 一位 一名 一条 不是 不能 不会 不要 不同 为什么
为了 之间 之后 之前 也许 什么 从而 他们 以下 以上 以及 但是 作为 你们 使用 例如 关于 其中 其他 具有
具体 几个 包括 只是 只有 可以 可能 各种 同时 告诉 哪个 哪些 因为 因此 多少 大家 如下 如何 如果 它们
对于 就是 已经 希望 帮助 并且 应该 当然 很多 怎么 怎样 总之 您好 我们 或者 所以 所有 才能 提供 是否
有些 有关 有助于 来说 根据 此外 每个 比如 没有 然后 然而 现在 用于 由于 目的 相关 知道 确保 给定 给出
而且 能够 自己 虽然 许多 请问 还是 还有 这个 这些 这样 这种 进行 通常 通过 那么 重要 需要 非常 首先
其次 最后 了解 成为 导致 认为 一点 方面 时候 更多 任何 某些 下面 上述 除此之外 句话 目前 是不是 有没有
的 了 是 在 和 与 或 我 你 您 他 她 它 们 这 那 也 就 都 而 及 把 被 吗 呢 吧 啊 很 请 将
让 该 每 又 但 等
"""
# Measure words and prepositions. They are part of many words, but at the edge of a longer phrase are grammar.
CHINESE_BAD_STARTS = frozenset("篇个种些对有并从为给")
CHINESE_BAD_ENDS = frozenset("中上里下内时有为")
