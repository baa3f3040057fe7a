"""A pin that is on while anyone is present."""

from edgeface.tracking.events import Event
from edgeface.watch.config import GpioConfig
from edgeface.watch.outputs.base import Output
from edgeface.watch.pins import open_pin


class Gpio(Output):
    name = "gpio"

    def __init__(self, config: GpioConfig) -> None:
        self._pin = open_pin("DigitalOutputDevice", "gpio.pin", config.pin, active_high=config.active_high)
        super().__init__()

    def handle(self, event: Event) -> None:
        self._pin.value = event.count > 0
        self.succeeded()

    def release(self) -> None:
        self._pin.off()
        self._pin.close()
