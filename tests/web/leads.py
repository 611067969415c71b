"""Alert documents of every kind that the pages draw, as many as a test wants."""

from itertools import pairwise

from pipeline.words import timestamp

START = 1_768_176_000.0  # 2026-01-12, midnight
KINDS = ("beacon", "upload", "scan", "lateral", "long_connection", "change", "dns_tunnel", "novel")


def lead(number, text="example.org", port="tcp/443", **ours):
    """The higher its number, the higher its score and the earlier its start. `text` is a name."""
    kind, host = KINDS[number % len(KINDS)], f"10.0.0.{number % 200}"
    start = START + 150 * (1000 - number)
    counts = [number * place % 7 for place in range(1, 65)]
    series = {"start": timestamp(start), "step": 64, "connections": counts}
    activity = {"kind": kind, "count": sum(counts), "distinct_peers": 1, "distinct_ports": 1}
    activity |= {"peers": [text], "ports": [port]}
    activity["series"] = series | {"bytes": [1000 * count for count in counts]}
    sample = {"ts": timestamp(start), "duration": 4096.0, "id": text, "service": text}
    sample |= {"direction": "outbound", "server_name": f"www.{text}"}
    sample |= {"src_ip": host, "dst_ip": "2001:db8:aaaa:bbbb:cccc:dddd:eeee:ffff", "score": 2.0}
    stops = [host, *(f"10.0.9.{n}" for n in range(1 + number % 16))]
    if kind == "lateral":
        hops = [
            {"source": a, "destination": b, "transport": "tcp", "port": 445, "time": sample["ts"]}
            for a, b in pairwise(stops)
        ]
        ours["chain"] = {"hops": hops, "usual": [stops[0], stops[-1]]}
    if kind == "change":
        first = [{"ip": ip, "time": sample["ts"]} for ip in stops[:10]]
        ours["crowd"] = {"common": "peer", "value": text, "hosts": 40, "first": first}
    return {
        "message": f"{host} did thing {number} with {text} on {port}.",
        "@timestamp": timestamp(start + 4096),
        "event": {
            "start": timestamp(start),
            "end": timestamp(start + 4096),
            "created": timestamp(START + ours.get("revision", 1)),
        },
        "network": {"direction": "outbound"},
        "rule": {"name": kind},
        "host": {"ip": [host]},
        "destination": {"ip": sample["dst_ip"], "domain": text},
        "rarepath": {
            "alert_id": f"{number:016x}",
            "severity": "high" if number >= 500 else "medium" if number >= 400 else "low",
            "score": 1 + number / 1000,
            "status": "open",
            "revision": 1,
            "entity": f"{host} out",
            "count": sum(counts),
            "terms": [
                {"name": "rarity", "value": 2.5, "text": f"no other host talks to {text}"},
                {"name": "age", "value": -1.25, "text": "the peer has been known for weeks"},
            ],
            "activities": [activity],
            "samples": [sample],
            **ours,
        },
    }


def intrusion(number, stages):
    """Of the given alerts, and of a first stage that was too weak to alert."""
    whole = lead(number)
    weak = {"kind": "new_peer", "host": whole["host"]["ip"][0], "peer": "lure.example"}
    weak |= {"start": timestamp(START), "end": timestamp(START + 60)}
    weak["message"] = f"{weak['host']} fetched a file from lure.example."
    told = [
        {
            "kind": each["rule"]["name"],
            "host": each["host"]["ip"][0],
            "peer": each["destination"]["domain"],
            "start": each["event"]["start"],
            "end": each["event"]["end"],
            "message": each["message"],
            "alert_id": each["rarepath"]["alert_id"],
        }
        for each in stages
    ]
    whole["rule"]["name"], whole["rarepath"]["stages"] = "intrusion", [weak, *told]
    whole["host"]["ip"] += [stage["host"] for stage in told]
    return whole


def id_of(number):
    return f"{number:016x}"
