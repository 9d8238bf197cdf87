"""Gangs, through the real Job controller."""

import shlex

from schedlog import api
from support.cli import run_cli
from support.control_plane import tool
from support.scheduled_cluster import PODS


def test_a_gang_gathers_and_swaps_though_a_node_is_deleted_in_mid_swap(scheduled):
    plane = scheduled.plane
    scheduled.add_nodes(a=1, b=1)
    scheduled.start()
    scheduled.add_gang("train", 3)
    scheduled.until_placed("tg-", "", "a", "b")
    pause_pods = {pod["spec"].get("nodeName"): pod["metadata"]["name"] for pod in scheduled.pods("tg-")}
    assert scheduled.until_told(pause_pods[None], "schedlog why") == "Unschedulable"
    (condition,) = scheduled.pod(pause_pods[None])["status"]["conditions"]
    advised = shlex.split(condition["message"].partition("More: schedlog ")[2])
    assert "has been pending" in run_cli(*advised, expect=0).stdout
    assert scheduled.nodes_of("train") == ["", "", ""]

    # With no kubelet to end it, a finalizer keeps one pause pod, and so its swap, from ending.
    plane.kubelet.stop()
    plane.must("PATCH", f"{PODS}/{pause_pods['a']}", {"metadata": {"finalizers": ["example.com/keep"]}})
    scheduled.add_nodes(c=1)
    scheduled.until_placed("train", "", "b", "c")
    assert scheduled.nodes_of("tg-") == ["a"]

    plane.must("DELETE", "/api/v1/nodes/a")
    scheduled.until(lambda: scheduled.events("ReplacementReversed"))
    scheduled.add_nodes(d=1)
    scheduled.until_placed("train", "b", "c", "d")
    plane.must("PATCH", f"{PODS}/{pause_pods['a']}", {"metadata": {"finalizers": None}})
    scheduled.until(lambda: not scheduled.pods("tg-"))

    for pod in scheduled.pods("train"):
        plane.must("PATCH", f"{PODS}/{pod['metadata']['name']}/status", {"status": {"phase": "Succeeded"}})
    scheduled.until(lambda: scheduled.events("AppStateChanged")[-1].state == "Completing")
    assert [each.comment for each in scheduled.events("ReleaseReported")][-3:] == ["Succeeded"] * 3
    total = scheduled.finish().total
    assert (total.asked, total.replaced, total.reversed, total.lost, total.open) == (3, 2, 1, 1, 0)


def test_a_hard_gang_that_times_out_fails_and_a_soft_one_goes_on(scheduled):
    scheduled.add_nodes(a=2)
    scheduled.start()
    scheduled.add_gang("hard", 3, "placeholderTimeoutInSeconds=1 gangSchedulingStyle=Hard")
    scheduled.until(lambda: scheduled.events("ReleaseRequested"))
    scheduled.until(lambda: scheduled.events("AppStateChanged")[-1].state == "Failed")
    ends = [(pod["status"].get("reason"), pod["spec"].get("nodeName")) for pod in scheduled.pods()]
    assert ("ResourceReservationTimeout", None) in ends and not any(node for _, node in ends)
    scheduled.until(lambda: "Failed" in scheduled.plane.kubectl("get", "job", "hard"))

    scheduled.add_gang("soft", 3, "placeholderTimeoutInSeconds=1")
    scheduled.until_placed("soft", "", "a", "a")
    scheduled.until(lambda: not scheduled.pods("tg-"))
    total = scheduled.finish().total
    assert (total.asked, total.timed_out, total.open) == (6, 6, 0)


def test_a_gathering_gang_replaces_what_it_loses_and_leaves_nothing_behind(scheduled):
    scheduled.add_nodes(a=1)
    scheduled.start()
    scheduled.add_gang("train", 2)
    scheduled.until_placed("tg-", "", "a")
    (name,) = [pod["metadata"]["name"] for pod in scheduled.pods("tg-") if "nodeName" not in pod["spec"]]
    larger = {"containers": [{"name": "pause", "resources": {"requests": {"cpu": "2"}, "limits": {"cpu": "2"}}}]}
    scheduled.plane.must("PATCH", f"{PODS}/{name}/resize", {"spec": larger}, content_type=tool.STRATEGIC_MERGE)
    scheduled.plane.must("DELETE", "/api/v1/nodes/a")
    scheduled.until_placed("tg-", "", "")
    scheduled.add_nodes(b=1)
    scheduled.until_told(name, "more than its task group's minResource")
    scheduled.plane.must("DELETE", f"{PODS}/{name}")
    scheduled.until_placed("tg-", "", "b")

    # Meanwhile a Hard gang loses its only placeholder, times out and leaves the state, all unseen by any binding.
    scheduled.binding.stop()
    scheduled.add_gang("hard", 1, "gangSchedulingStyle=Hard")
    (pod,) = scheduled.until(lambda: scheduled.pods("hard"))
    size, member = api.resources(gpu=1), {"task_group": "workers"}
    with api.connect(scheduled.log) as client:
        gang = {"gang_total": {"gpu": 2}, "gang_style": "Hard", "placeholder_timeout_s": 0.2, "gang_barrier": True}
        client.submit_all(
            [
                api.NodeAdded("brief", size),
                api.AppSubmitted("hard", "ann", **gang),
                api.AskSubmitted("hard", "hard/workers/0", size, placeholder=True, node="brief", **member),
                api.AskSubmitted("hard", "{namespace}/{name}/{uid}".format(**pod["metadata"]), size, **member),
                api.NodeRemoved("brief"),
            ]
        )
    scheduled.until(lambda: scheduled.events("AppStateChanged")[-1].state == "Failed")
    scheduled.start("--virtual-placeholders")
    scheduled.until(lambda: scheduled.pod(pod["metadata"]["name"])["status"]["phase"] == "Failed")
    scheduled.until(lambda: not scheduled.pods("tg-"))
    assert scheduled.until_told(scheduled.pods("train")[0]["metadata"]["name"], "gang") == "Unschedulable"

    scheduled.plane.kubectl("delete", "job", "train")
    scheduled.until(lambda: scheduled.events("AppLeft"))
    assert scheduled.finish().total.open == 0
