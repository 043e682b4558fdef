"""This module implements `detect`."""

from xybern.charter.checks import Check, Operand, on_text
from xybern.charter.detectors import Detector, read_detectors
from xybern.charter.logic import Truth, some
from xybern.util import interrupts
from xybern.values.form import encode, without_noise
from xybern.values.masking import mask_encoded


def detect(operand: Operand) -> Check:
    detectors = read_detectors(operand.node, operand.what, operand.reader).values()

    def check(text: str) -> Truth:
        text = without_noise(text)
        return some(_finds(detector, text) for detector in detectors)

    return on_text(check)


def by_name(operand: Operand) -> Check:
    """Some secrets are only known by the key that they are under, as in `{"password": "swordfish"}`."""
    wanted = "secret" in map(str.lower, operand.texts())
    return lambda value: wanted and type(value) in (dict, list) and mask_encoded(value, encode(value))[0] is not value


def _finds(detector: Detector, text: str) -> Truth:
    try:
        return detector(text) != text
    except Exception as error:  # A plug-in has failed.
        interrupts.reraise(error)
        return None
