import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from xybern.adapters._core.parameters import of_function, of_model

NAMES = st.sampled_from("abcd")


@given(
    fields=st.dictionaries(NAMES, st.lists(NAMES, max_size=2, unique=True), min_size=1),
    by_name=st.booleans(),
    sent=st.dictionaries(NAMES, st.integers()),
)
def test_we_judge_what_pydantic_would_give_the_tool(fields, by_name, sent):
    def field(name, aliases):
        return int | str, pydantic.Field(name, validation_alias=pydantic.AliasChoices(*aliases) if aliases else None)

    config = pydantic.ConfigDict(populate_by_name=by_name)
    model = pydantic.create_model("Model", __config__=config, **{name: field(name, fields[name]) for name in fields})
    assert of_model(model).received(sent) == dict(model.model_validate(sent))


@pytest.mark.parametrize(("as_declared", "received"), [(True, {"a": 1}), (False, {"a": 1, "extra": 2})])
def test_context_is_never_an_argument_and_extras_are_only_where_the_tool_may_read_them(as_declared, received):
    model = pydantic.create_model("Model", a=(int, 1), state=(dict, ...))
    assert of_model(model, {"state"}).received({"state": {}, "extra": 2}, as_declared) == received


def test_extra_positional_arguments_keep_their_own_name_and_fill_no_keyword():
    def remove(first, *paths, force=False):
        pass

    bound = of_function(remove).bound(("a", "b"), {})
    assert bound == {"first": "a", "paths": ("b",), "force": False}
