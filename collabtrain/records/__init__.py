"""The records that are stored as JSON or returned as plain data.

Keys are added and never changed. A file of an earlier release may lack some: `migrate` fills in those that are
required here, with None where they cannot be known.
"""

from typing import Any, Literal, NotRequired, TypedDict

# What the policy had been shown when reinforcement learning began: nothing, solo play only, or team play.
GapOrigin = Literal["pretrained", "solo_taught", "demonstrated"]


class Estimate(TypedDict):
    """A figure with its 95% interval over tasks."""

    mean: float
    low: float
    high: float


class Unscored(TypedDict):
    """Episodes that stayed lost or ungraded, and how far they could move a mean score."""

    count: int
    total: int  # the episodes played, these among them
    low: float  # the mean if each had the worst score
    high: float  # the mean if each had the best score


class SamplingRecord(TypedDict):
    """How a model or an endpoint replied."""

    temperature: float
    max_new_tokens: int | None
    thinking_tokens: list[int]


class PlayerDescription(TypedDict):
    """What `Player.describe` returns. Only the name is common to all kinds of player."""

    name: str
    sampling: NotRequired[SamplingRecord]
    model: NotRequired[str]
    revision: NotRequired[str | None]
    dtype: NotRequired[str]
    device: NotRequired[str]
    adapter_sha256: NotRequired[str]
    fingerprint: NotRequired[str]  # of the base weights and all else that shapes a reply
    warm_start: NotRequired[str | None]  # a sentence on what it was taught
    gap_origin: NotRequired[GapOrigin | None]
    seats: NotRequired[list["PlayerDescription"]]  # where seats differ in their adapter or sampling
    reasoning_effort: NotRequired[str | None]
    refused_parameters: NotRequired[list[str]]
    thinking_switch: NotRequired[bool]  # whether the server takes `chat_template_kwargs`
    thinks_unasked: NotRequired[bool]  # no switch stopped the endpoint's model from thinking
    extra_body: NotRequired[dict[str, Any] | None]
    template_date: NotRequired[str]  # what a chat template that prints today's date was told
    quantization: NotRequired[str]
    player_digest: NotRequired[str]  # of the source of a user's function or class
    max_new_tokens: NotRequired[int | None]  # at which a function was cut off


class Measure(TypedDict):
    """One measure of a game's diagnosis: the share of each label, or else its computed and its judged scores."""

    count: int
    labels: NotRequired[dict[str, Estimate | None]]
    computed: NotRequired[Estimate | None]
    computed_share: NotRequired[float]
    judged: NotRequired[Estimate | None]
    judged_share: NotRequired[float]


class Failures(TypedDict):
    """Episodes that fell short, by the first of these that any of their messages was."""

    unread: int  # the referee could not be sure what it meant
    cut_off: int  # the token limit stopped it, or the talk filled the context
    invalid: int  # it was blank, or plainly against the rules
    wrong: int  # none of those: every message was read


class Details(TypedDict):
    """How one setting's episodes went. A rate is None where there was nothing to count."""

    players: list[str]
    scored: int
    lost: int
    ungraded: int
    other_scores: dict[str, Estimate | None]
    endings: dict[str, int]
    invalid_rate: float | None
    messages_per_episode: float | None
    input_tokens_per_episode: float | None
    output_tokens_per_episode: float | None
    facts: int
    true_fact_rate: float | None
    diagnosis: dict[str, Measure]
    cut_rate: float | None  # the share of messages that the token limit stopped
    unscored: Unscored | None
    unread_rate: float | None  # like `cut_rate`, a part of `invalid_rate`
    unread_examples: list[str]
    failures: Failures | None
    overflowed: int  # those of the `lost` whose prompt did not fit the context
    agents: NotRequired[dict[str, float]]  # of a program: each one's replies in an episode
    faults: NotRequired[int]  # those of the `scored` in which the program failed after a reply, at the worst score
    errors: NotRequired[list[str]]  # the first few of a program's faults


class EvaluationJob(TypedDict):
    """An evaluation's `job.json`: what is played, by which it is told from any other."""

    format: NotRequired[int]  # in the file
    game: str
    level: str
    game_args: dict[str, Any]
    prompts_hash: str
    episodes: int
    samples_per_task: int
    seed: int
    split: str  # or "file" and a hash of its tasks
    players: list[PlayerDescription]
    settings: dict[str, list[str]]  # the names of each setting's players, by seat
    cross_play: list[str]
    judge: str | None
    drift: bool
    regraded_by: NotRequired[PlayerDescription]
    referee: NotRequired[str | None]  # the model that restated unread messages
    untrained_tokens: NotRequired[int | None]  # the limit of players that were not trained on the level
    game_digest: NotRequired[str]  # of the game's source
    wording: NotRequired[str | None]  # "full" or "terse", for a level that has both


class Hardware(TypedDict):
    """Where something ran."""

    cpu: str
    cores: int | None


class Provenance(TypedDict):
    """The software and the machine behind some figures."""

    versions: dict[str, str]
    hardware: Hardware


class Figures(TypedDict):
    """What follows from an evaluation's episodes. An estimate is None where no episode was scored."""

    metric: str
    floor: str  # what the game calls its `silent` script, or "no-talk floor" if it has none
    scores: dict[str, Estimate | None]
    gap: Estimate | None  # solo - team
    lead: Estimate | None  # team - silent
    losses: dict[str, Estimate | None]  # team - each muted or swapped setting
    details: dict[str, Details]
    score_range: list[float]  # the worst and the best score, which the intervals rely on
    unmeasured: dict[str, str]  # why a setting has neither a score nor `details`
    training_tasks: int | None  # how many of the tasks belong to the training split
    bootstrap: NotRequired[bool]  # whether the first release made its intervals


class ApiUsage(TypedDict):
    """What endpoints answered, by their own count."""

    requests: int
    input_tokens: int
    output_tokens: int


class Results(EvaluationJob, Figures, Provenance):
    """`results.json`, which `evaluate` and `regrade` return."""

    caveat: str
    seconds: float
    api_usage: NotRequired[ApiUsage]  # if any endpoint was asked


class CurvePoint(TypedDict):
    """The validation scores at one step. `evaluate_checkpoints` adds a key for each further setting."""

    step: int
    solo: Estimate | None
    team: Estimate | None
    silent: Estimate | None
    gap: Estimate | None
    unscored: NotRequired[dict[str, Unscored]]  # by setting, for those that have such episodes
    cut_rates: NotRequired[dict[str, float]]  # by setting, for those with messages that were cut off


class Heading(TypedDict):
    """What was played, in a record that sums up several evaluations."""

    format: int
    game: str
    level: str
    metric: str
    split: str
    seed: int  # of the tasks
    episodes: int  # where runs are pooled, the tasks that every one scored in every setting


class Curve(Heading):
    """`curve.json`, which `evaluate_checkpoints` returns."""

    curve: list[CurvePoint]
    floor: str
    warm_start: str | None
    gap_origin: GapOrigin | None
    unmeasured: dict[str, str]  # as in the last step's results
    score_range: list[float]
    bootstrap: NotRequired[bool]  # whether the first release made its intervals


class MixedGame(TypedDict):
    """A further game of a run's mix."""

    weight: float
    stages: dict[str, Results]


class Summary(TypedDict):
    """A run's `summary.json`, which `run` returns."""

    format: int
    stages: dict[str, Results]  # base, warm_start if there was one, and final
    mix: dict[str, MixedGame]
    gap_closed: Estimate | None
    gap_closed_reason: str | None  # why there is no share to give
    reached: Estimate | None  # (team - floor) / (solo - floor), in the final test
    reached_reason: str | None  # why there is none
    team_gain: Estimate | None
    solo_gain: Estimate | None
    warm_start: str | None
    curve: list[CurvePoint]
    adapter_step: int  # 0 if no step of reinforcement learning beat its start on validation
    algo: str
    seed: int
    seconds: float
    threads: int
    peak_memory_gb: float | None
    gap_origin: GapOrigin | None
    hardware_changes: list[str]  # a sentence for each that a resume met
    api_usage: NotRequired[ApiUsage]  # in training, validation and tests, if any endpoint was asked


class ComparedSetting(TypedDict):
    """One setting of two evaluations, on the tasks that both scored."""

    tasks: int
    first: Estimate | None
    second: Estimate | None
    difference: Estimate | None  # first - second
    difference_bounds: list[float] | None  # the least and the most that unscored episodes allow
    cut_rate: list[float | None]  # the first's and the second's
    unscored: list[Unscored | None]  # likewise


class Comparison(TypedDict):
    """What `compare` returns."""

    format: int
    first: str
    second: str
    metric: str
    settings: dict[str, ComparedSetting]
    floors: list[str]  # the name of the first's floor, and of the second's
    remarks: list[str]  # what a reader must know before trusting the differences


class AggregateFigure(Estimate):
    """A figure's mean over runs, with an interval over both runs and tasks."""

    median: float
    by_run: list[float]
    cut_rate: NotRequired[float | None]  # for a setting's score, over all the runs
    unscored: NotRequired[Unscored | None]  # likewise


class Aggregate(Heading):
    """What `aggregate` returns."""

    seeds: list[int]  # of the runs
    figures: dict[str, AggregateFigure]
    floor: str
    warm_start: str | None
    gap_origin: GapOrigin | None
    remarks: list[str]


class TokensRecord(TypedDict):
    """Exactly what a local model read and wrote in one turn."""

    prompt: list[int]
    completion: list[int]
    logprobs: list[float]
    sampled: list[bool]


class TurnRecord(TypedDict):
    """A stored `Turn`."""

    text: str
    thinking: str
    cut: bool
    input_tokens: int
    output_tokens: int
    tokens: TokensRecord | None
    seat: int
    decision: int
    valid: bool
    facts: int
    true_facts: int
    reading: NotRequired[str]  # a model referee's restatement, which the rules then read in place of the text
    source: NotRequired[str]  # "quote" or "key" for a text that the policy was made to say, or "control"
    tool_calls: NotRequired[list[dict[str, str]]]  # the name, arguments and id of each
    call: NotRequired[dict[str, Any]]  # of a program: the fields of a `Call`


class FindingRecord(TypedDict):
    """A stored `Finding`."""

    measure: str
    seat: int
    score: float | None
    label: str
    prompt: str
    questions: int
    decision: int


class EpisodeRecord(TypedDict):
    """A line of `episodes.jsonl`: a stored `Episode`."""

    format: int
    game: str
    level: str
    game_args: dict[str, Any]
    task_id: str
    task: dict[str, Any]
    twin: str
    id: str
    setting: str
    players: list[str]
    turns: list[TurnRecord]
    actions: list[Any]
    rewards: list[float]
    scores: dict[str, float]  # empty if the episode was lost or ungraded
    ending: str
    parent: str
    fork_turn: int
    weight: int
    swapped_seat: int
    swapped_task: str
    findings: NotRequired[list[FindingRecord]]
    error: NotRequired[str]  # the row, the cause and the traceback of a program's fault


class TrainedWith(TypedDict, total=False):
    """`collabtrain.json`, beside an adapter's weights. An adapter from elsewhere has none of the keys."""

    format: int
    game: str
    level: str
    game_args: dict[str, Any]
    mix: Any  # as `--mix` gave it
    roles: list[str]  # by seat
    fixed_seats: list[str]  # as `--fixed_seats` gave them
    max_new_tokens: list[int | None]  # by seat
    thinking_tokens: list[int]
    warm_start: str | None
    gap_origin: GapOrigin
    earlier: list[dict[str, Any]]  # the game, level and prompts of each run that these weights went on from
    adapter_sha256: dict[str, str]  # once published, by PEFT's name for each role


class RunJob(TypedDict):
    """A run's `job.json`: what it learns from, by which a resumed run is told from any other."""

    format: NotRequired[int]  # in the file
    game: str
    level: str
    game_args: dict[str, Any]
    model: str
    adapter: dict[str, Any]  # PEFT's config
    reward_funcs: list[str]
    settings: dict[str, Any]  # those fields of `CollabConfig` that change what is learnt
    reward_addresses: NotRequired[list[str] | None]  # each one's module:function, if all were given that way
    parts: NotRequired[dict[str, str] | None]  # the name of each part that Python code replaced, such as "credit"
    mix_data: NotRequired[dict[str, str]]  # the `data_hash` of each further game that reads a dataset
    game_digest: NotRequired[str]  # of the source of its games
    reward_digest: NotRequired[str]  # and of its reward functions
    partner_digest: NotRequired[str]  # and of the functions that play with the policy
    preset: NotRequired[str | None]  # that the run began with
    fingerprint: NotRequired[str]  # of the base model's weights, and of the adapter that it began from
    hardware: NotRequired[dict[str, str | int]]  # the device, the dtype and the number of processes
    hardware_changes: NotRequired[list[str]]
    removed_settings: NotRequired[list[str]]  # those that it began with and that this release no longer has
