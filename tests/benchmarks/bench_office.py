"""False alerts on each of 14 simulated days, from a cold start: `bench_office [HOSTS...]`."""

import sys

from tests.office import alerts_each_day

SEED = 101  # no constant was chosen on it


def main():
    print("| Hosts | False alerts in 14 days | On the worst day |\n| ---: | ---: | ---: |")
    for hosts in map(int, sys.argv[1:] or (50, 140, 1400)):
        days = alerts_each_day(hosts, SEED)
        print(f"| {hosts:,} | {days.total()} | {max(days.values(), default=0)} |", flush=True)


if __name__ == "__main__":
    main()
