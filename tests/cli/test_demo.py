from pipeline.cli.demo_story import Story
from pipeline.records.simulator import Stage
from tests.alerts import scenes
from tests.web.leads import lead


def test_the_demo_says_that_it_is_simulated_and_alerts_on_its_attacks(rarepath, tmp_path):
    done = rarepath("demo", "--report", tmp_path / "demo.html")
    alerts, said = scenes.parsed(done.stdout), " ".join(done.stderr.split())
    assert "simulated" in said
    assert "6 of 6 attacks and 3 of 3 stages" in said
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
    assert "1 of 2 attacks and 0 of 1 stages of the campaign, with 3 false alerts" in said
