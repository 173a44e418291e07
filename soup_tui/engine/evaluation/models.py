"""The models that an evaluation compares: a run's, its base, another model, or an endpoint."""

import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec.structs import replace as replace_struct

from soup_tui.engine.core.errors import InputError, SoupError
from soup_tui.engine.core.files import cache_folder
from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.formats.example import Example, Kind
from soup_tui.engine.inference.destination import destination_of
from soup_tui.engine.inference.endpoint_spec import endpoint_options, is_endpoint
from soup_tui.engine.inference.model_ref import ModelRef
from soup_tui.engine.inference.model_version import differs_from_sample, model_version
from soup_tui.engine.inference.saved_providers import is_valid_name
from soup_tui.engine.masking.settings import MaskSettings, masker_for
from soup_tui.engine.masking.tokenizer import model_location
from soup_tui.engine.metrics.case import Output
from soup_tui.engine.storage.origins import fingerprint
from soup_tui.engine.training.runs.registry import find_run
from soup_tui.engine.training.runs.run import Run, checkpoint_step
from soup_tui.engine.training.trained_model import checkpoint_named, saved_model


@dataclass(frozen=True)
class LocalModel:
    """A model that runs here. `outputs` are what it can give, and `run` trained it, if any did.

    `saved_at` is where the run has its weights. They may be loaded from `copy`, which lasts as long as this.
    """

    ref: ModelRef
    outputs: frozenset[Output]
    run: Run | None = None
    saved_at: Path | None = None
    copy: "tempfile.TemporaryDirectory[str] | None" = None
    notes: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.ref.name

    def fingerprint(self) -> str:
        """A hash that changes whenever its weights do."""
        weights = self.ref.weights
        return fingerprint(model_version(self.ref.settings.model), weights and model_version(str(weights)))

    def has_tokenizer_of(self, other: "LocalModel") -> bool:
        return have_same_tokenizer(self.ref.settings, other.ref.settings)


def have_same_tokenizer(first: MaskSettings, second: MaskSettings) -> bool:
    """Whether two models' losses per token can be compared. Either may have some added tokens."""
    if first.model == second.model:
        return True
    own, others = (masker_for(settings).tokenizer.get_vocab().items() for settings in (first, second))
    return bool(own <= others or others <= own)


@dataclass(frozen=True)
class Endpoint:
    """A provider's model, as PROVIDER://MODEL or a server's URL followed by /MODEL.

    `trained` are the settings of the run that it is compared with, whose name is `tuned_name`.
    """

    spec: str
    trained: MaskSettings
    tuned_name: str = ""
    outputs = frozenset({Output.REPLY})

    @property
    def name(self) -> str:
        """Never its address, which may hold a secret."""
        name = destination_of(endpoint_options(self.spec)).options.model or "the endpoint"
        return f"{name} (served)" if name == self.tuned_name else name

    def as_sent(self, example: Example) -> Example:
        """The example with what the run's settings add to its prompt."""
        is_chat = example.kind is Kind.COMPLETION and self.trained.completions_as_chat
        return replace_struct(
            example,
            kind=Kind.CHAT if is_chat else example.kind,
            template_kwargs=self.trained.template_variables | example.template_kwargs,
        )


@dataclass(frozen=True)
class Chance:
    """Stands in for the base of a reward model, which has no head and so prefers neither reply."""

    name = "chance"
    outputs = frozenset({Output.REWARDS})


Baseline = LocalModel | Endpoint | Chance


def tuned_model(name: str) -> LocalModel:
    """The model of a run, which is named by its name, its folder or one of its checkpoints."""
    run = find_run(name)
    checkpoint = checkpoint_named(name)
    ref = saved_model(run, checkpoint)
    model = LocalModel(ref, run.config().training_task.outputs, run, ref.weights)
    if not ref.weights or ref.weights == run.folder:
        return model
    if checkpoint:
        model = replace(model, ref=replace(ref, name=f"{ref.name}/{checkpoint.name}"))
    else:
        step = f"{checkpoint_step(ref.weights):,} of {run.stored_state().steps:,}"
        model = replace(
            model, notes=(f"{ref.name} has not finished. This is its checkpoint at step {step}.",)
        )
    return _with_own_copy(model, ref.weights) if run.is_alive() else model


def _with_own_copy(model: LocalModel, checkpoint: Path) -> LocalModel:
    """A run that is training removes its older checkpoints."""
    copy = tempfile.TemporaryDirectory(dir=cache_folder())
    try:
        for path in filter(Path.is_file, checkpoint.iterdir()):
            if path.suffix != ".pt":  # The optimizer's state is larger than the weights.
                shutil.copy2(path, copy.name)
    except FileNotFoundError:
        raise SoupError(
            f"The run removed {checkpoint.name} just now, as it is still training. Try again."
        ) from None
    return replace(model, ref=replace(model.ref, weights=Path(copy.name)), copy=copy)


def baseline_for(tuned: LocalModel, against: str | None) -> Baseline:
    """The model to compare with: the one that `against` names, or else the tuned model's base."""
    if against is None:
        return Chance() if Output.REWARDS in tuned.outputs else LocalModel(tuned.ref.untuned, tuned.outputs)
    baseline = _model_named(against, tuned)
    if not baseline.outputs & tuned.outputs:
        raise InputError(
            f"{tuned.name} and {baseline.name} are different kinds of model, so no metric suits both. "
            f"Name another with {option_name('against')}."
        )
    return baseline


def is_run(name: str) -> bool:
    try:
        find_run(name)
    except InputError:
        return False
    return True


def names_endpoint(name: str) -> bool:
    """Whether a model's name means an endpoint. A run or a model's folder comes before a saved provider."""
    if is_valid_name(name) and (Path(name, "config.json").exists() or is_run(name)):
        return False
    return is_endpoint(name)


def _model_named(name: str, tuned: LocalModel) -> Baseline:
    if names_endpoint(name):
        return Endpoint(name, tuned.ref.settings, tuned.name)
    if is_run(name):
        return tuned_model(name)
    trained = tuned.ref.settings
    if model_location(name) == trained.model or Path(model_location(name)).absolute() == Path(trained.model):
        return baseline_for(tuned, None)
    # Another model has its own template, but gets the same variables.
    settings = MaskSettings(
        model=name,
        max_length=trained.max_length,
        chat_template_kwargs=trained.chat_template_kwargs,
        completions_as_chat=trained.completions_as_chat,
    )
    return LocalModel(ModelRef("", settings, is_chat=tuned.ref.is_chat).untuned, tuned.outputs)


def changed_base_findings(run: Run) -> list[Finding]:
    """Call this once the base has been loaded, and so downloaded."""
    base = run.config().base
    if not differs_from_sample(base, run.stored_state().base_weights):
        return []
    message = f"the weights of {base} are not those that the run was trained on"
    return [Finding("changed_base", Severity.MAJOR, message, advice="restore that version of the base model")]
