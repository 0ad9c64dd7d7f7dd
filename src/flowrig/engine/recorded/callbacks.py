"""A caller that sends a recording's requests again. This module brings in pandas."""

from dataclasses import replace
from typing import Final

from flowrig.engine.callbacks import CallbackInProgress, CallbackSender, filled
from flowrig.engine.clock import CALLBACKS
from flowrig.engine.recorded.playback import RecordedRequest, recorded_requests
from flowrig.engine.steps.receive import ReceiveBehaviour
from flowrig.engine.world import World
from flowrig.rules.questetra.receive import OWN_PARAMETERS, Form
from flowrig.scenario.steps import Callback
from flowrig.scenario.values import reveal

_DOES_NOT_FIT: Final = "what was recorded does not fit the task's items"


class RecordedCallbackSender(CallbackSender):
    """Sends each recorded request at its recorded time, whatever the tokens are doing."""

    def __init__(self, world: World, step: ReceiveBehaviour, position: int, callback: Callback) -> None:
        super().__init__(world, step, position, callback)
        self._world = world
        for request in recorded_requests(world, step.name, position):
            world.clock.at(request.moment, CALLBACKS, self._send_recorded, request)

    def _send_recorded(self, recorded: RecordedRequest) -> None:
        """Send one request. The caller's own form fills in for a body that was not recorded."""
        number, parameters = recorded.token, recorded.parameters
        if parameters.keys() <= {*OWN_PARAMETERS} and (root := self._world.root_of(number)):
            values = {name: filled(value, root) for name, value in self._values(root.key).items()}
            parameters = {**self._parameters(values), **parameters}
        key = recorded.key if self._callback.key is None else reveal(self._callback.key)
        has_key, form = key is None or self._step.has_key(key), _unquoted(self._step.task.read(parameters))
        self._try(CallbackInProgress(number, None, number, (None, has_key, form)))


def _unquoted(form: Form) -> Form:
    """Return the form with errors that do not quote the recorded body, since results keep them."""
    return replace(form, errors=tuple(each._replace(detail=_DOES_NOT_FIT) for each in form.errors))
