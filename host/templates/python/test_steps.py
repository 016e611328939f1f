import unittest
from unittest.mock import Mock, call

from plugin import Again, Round
from steps import greet


class GreetTest(unittest.TestCase):
    def test_each_guest_is_greeted_in_a_round_of_their_own(self):
        imports, party = Mock(), {"names": ["Ada", "Grace"], "gap_ms": 5}
        endings = [greet(Round(imports, party, state)) for state in [None, 1, 2]]
        self.assertEqual(endings, [Again(1, after_ms=5), Again(2, after_ms=5), 2])
        self.assertEqual(
            imports.files.append.call_args_list,
            [
                call("out", "greetings.txt", b"Hello, Ada!\n"),
                call("out", "greetings.txt", b"Hello, Grace!\n"),
            ],
        )
