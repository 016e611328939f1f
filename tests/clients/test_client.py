"""Run by tests/e2e/clients.rs, in a folder with the plans. LOSSY_URL loses each first answer."""

import os
import subprocess
import unittest
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

from stepwell import ApiError, Client, RunStoppedError, ServerError, StepwellError


class WithPrivateServer(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.client = cls.enterClassContext(Client())

    def test_a_run_is_steered_to_its_result(self):
        client, name = self.client, "a/b ?#%é"
        run = client.start("plan", {"id": 2**70}, name=name)
        self.assertEqual(client.start("plan", {"id": 2**70}, name=name)["id"], run["id"])
        with self.assertRaisesRegex(TimeoutError, "is still"):
            client.result(run, timeout=0.05)

        self.assertEqual(client.pause(name, reason="a look")["status"], "paused")
        with self.assertRaisesRegex(RunStoppedError, "is paused"):
            client.result(run)
        client.resume(run)
        client.signal(run, "go", [1, "two"])
        self.assertEqual(client.wait(run, needs_person=True)["waits_for"], "approval")
        client.approve(run, "ask")
        self.assertEqual(client.result(run), {"input": {"id": 2**70}, "payload": [1, "two"]})

    def test_a_run_without_a_result_says_why(self):
        denied, cancelled = self.client.start("plan"), self.client.start("plan")
        self.client.signal(denied, "go")
        self.client.wait(denied, needs_person=True)
        self.client.deny(denied, "ask", reason="not today")
        with self.assertRaisesRegex(RunStoppedError, "is failed: denied") as raised:
            self.client.result(denied)
        self.assertEqual(raised.exception.run["id"], denied["id"])
        self.assertIn("not today", subprocess.getoutput(str(raised.exception).split("done: ")[1]))
        self.client.cancel(cancelled)
        self.assertEqual(self.client.show(cancelled)["status"], "cancelled")

    def test_a_list_has_every_page_and_an_output_any_size(self):
        runs = [self.client.start("echo", n, labels={"batch": "a,b"}) for n in range(201)]
        self.assertEqual([self.client.result(run) for run in runs], list(range(201)))
        listed = self.client.list(status=["done", "failed"], plan="echo", labels={"batch": "a,b"})
        self.assertEqual([run["output"] for run in listed], list(range(200, -1, -1)))
        self.assertEqual(list(self.client.list(status="blocked")), [])
        self.assertEqual(self.client.run("echo", "x" * 100_000), "x" * 100_000)

    def test_a_refusal_has_its_status_and_its_cause(self):
        with self.assertRaisesRegex(ApiError, "did you mean `echo`") as raised:
            self.client.start("ecko")
        self.assertEqual(raised.exception.status, 404)

    def test_the_store_is_kept_out_of_git(self):
        self.assertEqual(Path(".stepwell/.gitignore").read_text(), "*\n")


class WithoutServer(unittest.TestCase):
    def test_one_that_cannot_start_says_why(self):
        with self.assertRaisesRegex(ServerError, "cannot read the folder missing"):
            Client(plans="missing")
        with patch.dict(os.environ, STEPWELL_BINARY="./missing"):
            self.assertRaisesRegex(ServerError, "set STEPWELL_BINARY", Client)

    def test_one_that_has_closed_gives_no_answer(self):
        client = Client(store="other")
        client.close()
        self.assertRaisesRegex(ServerError, "no answer", client.show, "any")


class UnderStrain(unittest.TestCase):
    def test_a_fork_does_not_keep_the_server_from_closing(self):
        with ProcessPoolExecutor(1, get_context("fork")) as pool, Client(store="forked") as client:
            self.assertEqual(pool.submit(abs, -1).result(), 1)
        self.assertRaises(ServerError, client.show, "any")

    def test_more_runs_can_be_waited_for_than_the_server_holds_waits(self):
        with patch.dict(os.environ, STEPWELL_CAP_API_CONNECTIONS="4"):
            client = Client(store="crowded")
        with client, ThreadPoolExecutor(4) as pool:
            self.assertEqual(len(list(pool.map(client.run, ["nap"] * 4))), 4)


class WithLossyServer(unittest.TestCase):
    def test_a_lost_answer_starts_no_second_run_and_queues_no_second_signal(self):
        client = Client(os.environ["LOSSY_URL"], "full\n")
        run = client.start("plan")
        client.pause(run)
        self.assertEqual(client.signal(run, "other")["queued_signals"], ["other"])
        self.assertEqual(len(list(client.list())), 1)
        self.assertRaises(ServerError, client.resume, run)

    def test_a_token_is_needed(self):
        self.assertRaisesRegex(StepwellError, "as `plans=`", Client, "plans")
        self.assertRaisesRegex(StepwellError, "needs a token", Client, os.environ["LOSSY_URL"])
        with self.assertRaisesRegex(ApiError, "the token is wrong"):
            Client(os.environ["LOSSY_URL"], "wrong").show("any")


unittest.main()
