from pipeline.cli.demo_story import Story
from pipeline.records.simulator import Stage
from tests.alerts import scenes
from tests.web.leads import intrusion, lead


def test_the_demo_says_that_it_is_simulated_and_alerts_on_its_attacks(rarepath, tmp_path):
    done = rarepath("demo", "--report", tmp_path / "demo.html")
    alerts, said = scenes.parsed(done.stdout), " ".join(done.stderr.split())
    assert "simulated" in said
    assert "3 of 3 stages of the intrusion and 6 of 6 other attacks" in said
    steps = [said.index(step["message"]) for step in alerts[0]["rarepath"]["stages"]]
    assert len(steps) >= 3 and steps == sorted(steps) and steps[-1] < said.index("Louder attacks")
    kinds = {alert["rule"]["name"] for alert in alerts}
    assert kinds >= {"scan", "burst", "beacon", "upload", "order", "lateral"}
    beacons = [alert for alert in alerts if alert["rule"]["name"] == "beacon"]
    assert all(alert["destination"]["domain"] in alert["message"] for alert in beacons)
    page = (tmp_path / "demo.html").read_text()
    assert "simulated" in page
    for alert in alerts:
        scenes.VALIDATOR.validate(alert)
        assert alert["rarepath"]["alert_id"] in page


def test_the_story_owns_up_to_misses_and_false_alerts(capsys):
    stages = [Stage(name, 0, 1, ("10.0.0.1",)) for name in ("scan", "flood", "foothold")]
    alerts = [lead(1, "probe"), *(lead(number, "mail") for number in (2, 3, 500))]
    Story(stderr=False).tell(stages, alerts, {"probe": "scan", "mail": "benign"})
    said = " ".join(capsys.readouterr().out.split())
    assert "its neighbours. low 10.0.0.1 did thing 1 " in said
    assert "a server outside. missed" in said
    assert "False alerts high 10.0.0.100 did thing 500" in said
    assert "0 of 1 stages of the intrusion and 1 of 2 other attacks, with 3 false alerts" in said


def test_an_intrusion_is_told_once_and_a_stage_that_it_lacks_is_named(capsys):
    stages = [Stage(name, 0, 1, ("10.0.0.1",)) for name in ("foothold", "lateral", "slow-upload")]
    beacon, hop = lead(8, "call"), lead(3, "hop")
    whole = intrusion(600, [beacon, hop])
    whole["rarepath"]["samples"] = [{"id": "call"}, {"id": "hop"}]
    labels = {"call": "foothold", "hop": "lateral"}
    Story(stderr=False).tell(stages, [whole, beacon, hop], labels)
    said = " ".join(capsys.readouterr().out.split())
    assert "high rarepath joins 3 steps on 3 hosts into one intrusion: Mon 00:00 10.0.0.0" in said
    assert said.count(beacon["message"]) == said.count(hop["message"]) == 1
    assert "No alert shows this part of it: slow-upload." in said
    assert "2 of 3 stages" in said and "0 false alerts" in said
