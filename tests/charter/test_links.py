from hypothesis import given, settings
from hypothesis import strategies as st

from xybern.charter.parsers import links

PIECES = [*"./:@-_ \n?(\u00a0\u017f\u212aéaZ7", "://", "www", "WWW", "com", "ORG", "ite", "http", "shop", "py"]


@settings(max_examples=1500)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_choosing_words_to_search_loses_no_link_or_address(text):
    text = f"see a{text} or b.{text}"
    assert links.links(text) == [link.rstrip(links._CLOSING) for link in links._LINK.findall(text)]
    assert links.emails(text) == links._EMAIL.findall(links._LOGIN.sub("://", text))
