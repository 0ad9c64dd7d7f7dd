"""What a reader must know about a client function's run, beside the tables."""

from collections import Counter

from flowrig.core.text import counted
from flowrig.engine.calls import NOT_APPLIED, Call
from flowrig.rules.codes import Code

_MOST_BUGS_LISTED = 5


class ClientFindings:
    """The bugs and the doubts that one step's function has given rise to."""

    def __init__(self, step: str) -> None:
        self._step = step
        self.deliveries = self.calls = self.calls_after_end = self.returns = 0
        self._ignored: list[tuple[int, list[Call]]] = []
        self.retried_with_new_body: list[Call] = []
        """The failed calls that were followed by the same method and URL with another body."""
        self._bugs = Counter[object]()
        self._examples: dict[object, str] = {}

    def add_bug(self, kind: str, line: object, detail: str) -> None:
        """Count an exception that looks like a bug. Those of one kind from one line count together."""
        self._bugs[kind, line] += 1
        self._examples.setdefault((kind, line), detail)

    def add_ignored_failure(self, code: int, calls: list[Call]) -> None:
        """Note that the function has returned after these failed calls, the last of which got `code`."""
        self._ignored.append((code, calls))

    def bugs(self, *, is_judged: bool) -> list[str]:
        """Return a sentence for each of the worst bugs. `is_judged` says that there are expectations."""
        bugs = [
            f"The client code of {self._step} looks broken: {self._examples[key]} "
            f"ended {counted(count, 'delivery', 'deliveries')}."
            for key, count in self._bugs.most_common(_MOST_BUGS_LISTED)
        ]
        # Only now is it known whether a target has finished a call that had timed out.
        if lost := Counter(code for code, calls in self._ignored if not any(call.applied for call in calls)):
            deliveries, code = counted(lost.total(), "delivery", "deliveries"), lost.most_common(1)[0][0]
            bugs.append(
                f"The client code of {self._step} hides failures: it returned as usual from {deliveries} "
                f"whose request was never applied (most often {Code(code)}), so the figures count lost work "
                "as done. Raise there, as raise_for_status() does, or return a mapping to say that the "
                "failure is handled."
            )
        if is_judged and self.returns and not self.calls:
            bugs.append(
                f"The client code of {self._step} sent no request, so the expectations test nothing. "
                "Remove any mock or dry-run switch, and give it the function that sends."
            )
        return bugs

    def notes(self, *, is_judged: bool) -> list[str]:
        """Return a sentence for each doubt about the figures that is not among the bugs."""
        notes = []
        if self.deliveries and not self.calls and not (is_judged and self.returns):
            notes.append(
                f"The client code of {self._step} sent no request, so no target had any effect on it."
            )
        if self.calls_after_end:
            notes.append(
                f"At {self._step}, {counted(self.calls_after_end, 'call')} came from work that outlived its "
                "delivery. Each counts for the token that started that work."
            )
        if doubtful := sum(call.applied != NOT_APPLIED for call in self.retried_with_new_body):
            notes.append(
                f"At {self._step}, {counted(doubtful, 'call')} failed but took effect, and the next had "
                "another body, which makes it another request. If it was a retry, a duplicate is not counted."
            )
        return notes
