"""The built-in controllers' settings. A new controller is its file in controllers/, and its fields and row here."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, JsonValue

from .fields import About, Count, OrNone, Rate, Section, Share, Weight

BmcForm = Literal["gradual", "tethered", "limited", "paper", "released", "folded", "state", "drift"]
BMC_LIMITS = {"gradual": 2.0, "tethered": 2.0, "limited": 4.0}


class Controllers(Section):
    """Controllers"""

    bmc_rho1: Annotated[Weight, About("BMC's linear gain. The paper recommends 0.1.", "0")] = 0.0
    bmc_rho2: Annotated[Weight, About("BMC's cubic gain. The paper recommends 0.01.", "0")] = 0.0
    bmc_form: Annotated[BmcForm, About("How BMC's noise enters.")] = "gradual"
    bmc_limit: Annotated[
        OrNone[Rate],
        About("The logits within which BMC is the paper's term.", "2; 4 if limited", needs=("bmc_form", *BMC_LIMITS)),
    ] = None
    nf_lambda: Annotated[Weight, About("Negative feedback's gain: the paper's NF-GAN(5) is 10.")] = 0.0
    nf_buffer: Annotated[OrNone[Count], About("Batches in each of NF's buffers.", "100, or what fits in 4 GiB")] = None
    pd_gain: Annotated[Weight, About("The PD controller's derivative gain, d.")] = 0.0
    negative_momentum: Annotated[Share, About("The share of D's last step to take back.")] = 0.0
    weight_decay: Annotated[Share, About("The share of D's weights to take away each step.")] = 0.0
    own_controllers: Annotated[
        dict[str, dict[str, JsonValue]], About("The options of each plug-in, by its class's name.", names_code=True)
    ] = Field(default={})

    @property
    def uses_bmc(self) -> bool:
        return self.bmc_rho1 > 0 or self.bmc_rho2 > 0

    @property
    def has_undamped_bmc(self) -> bool:
        """Whether BMC is on, in a form that does not bring large logits back."""
        return self.uses_bmc and self.bmc_form in ("limited", "paper", "released")

    @property
    def built_in_controllers(self) -> list["BuiltIn"]:
        """Those that are on. One whose gains are zero is left out, so it cannot change a bit."""
        return [row for row in BUILT_IN if any(getattr(self, gain) for gain in row.gains)]


class BuiltIn(NamedTuple):
    short: str  # in run names, before the gains. It also names the controller's random stream
    implementation: str  # module:Class, in controllers/
    gains: tuple[str, ...]
    options: Callable[[Any], dict[str, Any]]  # from the settings to the class's arguments
    describe: Callable[[Any], str]
    name_endings: Callable[[Any], list[str]] = lambda settings: []


def _describe_bmc(s: Controllers) -> str:
    reach = f" with a limit of {s.bmc_limit:g}" if s.bmc_limit else ""
    return f"BMC in the {s.bmc_form} form{reach}, rho1 {s.bmc_rho1:g}, rho2 {s.bmc_rho2:g}"


def _bmc_endings(s: Controllers) -> list[str]:
    endings: list[str] = [] if s.bmc_form == "gradual" else [s.bmc_form]
    if s.bmc_limit and "bmc_limit" in s.model_fields_set:
        endings.append(f"limit{s.bmc_limit:g}")
    return endings


# In the order in which they act.
BUILT_IN = (
    BuiltIn(
        "nm",
        "negative_momentum:NegativeMomentum",
        ("negative_momentum", "weight_decay"),
        options=lambda s: {"momentum": s.negative_momentum, "decay": s.weight_decay},
        describe=lambda s: f"momentum {-s.negative_momentum + 0.0:g}, weight decay {s.weight_decay:g}",
    ),
    BuiltIn(
        "bmc",
        "bmc:BrownianMotion",
        ("bmc_rho1", "bmc_rho2"),
        options=lambda s: {"rho1": s.bmc_rho1, "rho2": s.bmc_rho2, "form": s.bmc_form, "limit": s.bmc_limit},
        describe=_describe_bmc,
        name_endings=_bmc_endings,
    ),
    BuiltIn(
        "nf",
        "negative_feedback:NegativeFeedback",
        ("nf_lambda",),
        options=lambda s: {"weight": s.nf_lambda, "capacity": s.nf_buffer * s.batch_per_process},
        describe=lambda s: f"NF, lambda {s.nf_lambda:g}",
        name_endings=lambda s: [f"buffer{s.nf_buffer}"] if "nf_buffer" in s.model_fields_set else [],
    ),
    BuiltIn(
        "pd",
        "derivative:Derivative",
        ("pd_gain",),
        options=lambda s: {"gain": s.pd_gain},
        describe=lambda s: f"PD, d {s.pd_gain:g}",
    ),
)
GAINS = tuple(name for name in Controllers.model_fields if any(name in row.gains for row in BUILT_IN))


def in_order_of_flags(settings: Controllers) -> list[BuiltIn]:
    return sorted(settings.built_in_controllers, key=lambda row: GAINS.index(row.gains[0]))


def describe_controllers(settings: Controllers) -> list[str]:
    lines = [row.describe(settings) for row in in_order_of_flags(settings)]
    for name, options in settings.own_controllers.items():
        lines.append(", ".join([name, *(f"{option} {value}" for option, value in options.items())]))
    return lines
