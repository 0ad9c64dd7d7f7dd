"""The settings of the two things that run by the clock: the job queue and the restart operator."""

from typing import Annotated, Literal

from pydantic import Field
from typing_extensions import override

from flowrig.core.settings import AnyCase, Count, Mistakes, OrUnlimited, Period, Positive, Settings, Span
from flowrig.core.units import MINUTE, Duration
from flowrig.rules import business_central
from flowrig.rules.oracle_health import LARGEST_BATCH
from flowrig.scenario.context import Context


class JobQueueSettings(Settings):
    """The job queue, whose one handler serves all endpoint steps."""

    every: Period = Field(Duration(MINUTE), description="From the end of one run to the start of the next.")
    workers: Annotated[Positive | None, OrUnlimited] = Field(
        None, description="Messages in progress at once; default unlimited."
    )
    first_try: Annotated[Literal["at_once", "next_run"], AnyCase] = Field(
        "at_once", description="Whether new and restarted messages wait for a run."
    )
    per_run: Annotated[Positive | None, OrUnlimited] = Field(
        None, description="The most messages that one run takes; default unlimited."
    )

    def on_platform(self, platform: str | None) -> "JobQueueSettings":
        """Return a copy in which the settings that were left out have the platform's defaults."""
        if platform != business_central.BUSINESS_CENTRAL:
            return self
        given = {name: getattr(self, name) for name in self.model_fields_set}
        return JobQueueSettings.model_construct(set(given), **business_central.JOB_QUEUE_DEFAULTS | given)

    @override
    def mistakes(self, context: Context) -> Mistakes:
        if context.platform == business_central.BUSINESS_CENTRAL:
            yield from business_central.job_queue_mistakes(
                self.every, self.on_platform(context.platform).workers
            )


class Restart(Settings):
    """An operator who restarts errored tasks in batches."""

    every: Period = Field(description="How often the operator looks for errored tasks, like 1h.")
    batch_size: int = Field(LARGEST_BATCH, ge=1, le=LARGEST_BATCH, description="Tasks in one request.")
    gap: Span | None = Field(None, description="Submit one batch at a time, this long after the last ends.")
    max_restarts: Count = Field(3, description="How often one token is restarted at most.")
