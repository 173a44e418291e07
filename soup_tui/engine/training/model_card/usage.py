"""The Python example on a model card, which loads the model and runs it as it was trained."""

import json
from dataclasses import dataclass

from soup_tui.engine.metrics.case import Output

_EMBEDDING = """\
from sentence_transformers import SentenceTransformer

{location}
model = SentenceTransformer(MODEL)
embeddings = model.encode(["Your query", "A passage"])
print(model.similarity(embeddings[:1], embeddings[1:]))
"""
_GENERATION = """\
outputs = model.generate(**inputs, max_new_tokens=256, do_sample=False)
prompt_length = inputs["input_ids"].shape[1]
print(tokenizer.decode(outputs[0, prompt_length:], skip_special_tokens=True))
"""


@dataclass(frozen=True, kw_only=True)
class PythonUsage:
    """`repo` is the model's name on the Hub, if it has one. `own_class` is that of a multimodal model.

    `system_prompt` is one that the example has to send, because the chat template lacks it.
    """

    outputs: frozenset[Output]
    is_adapter: bool
    is_chat: bool
    own_class: str | None = None
    repo: str | None = None
    system_prompt: str | None = None

    @property
    def _is_reward_model(self) -> bool:
        return Output.REWARDS in self.outputs

    def code(self) -> str:
        location = f"MODEL = {_literal(self.repo)}" if self.repo else 'MODEL = "."  # The folder of this card'
        if Output.RANKS in self.outputs:
            return _EMBEDDING.format(location=location)
        result = "print(model(**inputs).logits.item())\n" if self._is_reward_model else _GENERATION
        return "\n".join([*self._loading(location), "", *self._inputs(), result])

    def _loading(self, location: str) -> list[str]:
        # AutoModelForCausalLM gives a multimodal model's text-only class, which its adapter does not fit.
        model_class = (
            self.own_class if self.own_class and self.own_class.isidentifier() else "AutoModelForCausalLM"
        )
        if self._is_reward_model:
            model_class = "AutoModelForSequenceClassification"
        names = {"AutoTokenizer", model_class}
        imports = []
        lines = [f"model = {model_class}.from_pretrained(MODEL)"]
        if self.is_adapter:
            imports.append("from peft import PeftConfig, PeftModel")
            head = ", num_labels=1" if self._is_reward_model else ""
            lines = [
                "base_name = PeftConfig.from_pretrained(MODEL).base_model_name_or_path",
                f"base = {model_class}.from_pretrained(base_name{head})",
                "if len(tokenizer) > base.get_input_embeddings().num_embeddings:",
                "    base.resize_token_embeddings(len(tokenizer))",
            ]
            if self._is_reward_model:
                lines.append("base.config.get_text_config().pad_token_id = tokenizer.pad_token_id")
            else:
                names.add("GenerationConfig")
                lines.append(
                    "base.generation_config = GenerationConfig.from_pretrained(MODEL)  # The stop tokens"
                )
            lines.append("model = PeftModel.from_pretrained(base, MODEL)")
        imports.append(f"from transformers import {', '.join(sorted(names))}")
        return [*imports, "", location, "tokenizer = AutoTokenizer.from_pretrained(MODEL)", *lines]

    def _inputs(self) -> list[str]:
        if not self.is_chat:
            return ['inputs = tokenizer("Your text", return_tensors="pt")']
        messages = [("user", "Your question")]
        if self.system_prompt is not None:
            messages.insert(0, ("system", self.system_prompt))
        generation_prompt = "add_generation_prompt=True, "
        if self._is_reward_model:
            messages.append(("assistant", "The reply to score"))
            generation_prompt = ""
        return [
            "messages = [",
            *(f'    {{"role": "{role}", "content": {_literal(text)}}},' for role, text in messages),
            "]",
            "inputs = tokenizer.apply_chat_template(",
            f'    messages, {generation_prompt}return_dict=True, return_tensors="pt"',
            ")",
        ]


def _literal(text: str) -> str:
    """A Python string that shows the text as it is, or with escapes if it has invisible characters."""
    return json.dumps(text, ensure_ascii=False) if text.replace("\n", "").isprintable() else ascii(text)
