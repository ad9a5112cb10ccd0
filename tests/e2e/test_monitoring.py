"""The alert rules and the Grafana dashboard, with a real Prometheus that scrapes a real ternd."""

import json
import math
import re
import subprocess
import urllib.parse
from contextlib import closing
from http.client import HTTPConnection

import pytest
import yaml
from disk_tier import disk_flags
from harness import PATIENCE_SECONDS, REPOSITORY, wait_until
from programs import unpacked_program
from tenants import bearer, write_tenants

DEPLOY = REPOSITORY / "deploy"
ALERTS = DEPLOY / "prometheus/alerts.yml"
ALERT_CASES = REPOSITORY / "tests/fixtures/alerts_test.yml"
RULES = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]
DASHBOARD = json.loads((DEPLOY / "grafana/dashboards/ternd.json").read_text())


def promtool(*arguments):
    command = [unpacked_program("prometheus", "promtool"), *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


def test_each_alert_fires_when_it_should():
    promtool("check", "config", DEPLOY / "prometheus/prometheus.yml")
    promtool("test", "rules", ALERT_CASES)
    tested = re.findall(r"alertname: (\w+)", ALERT_CASES.read_text())
    assert tested == [rule["alert"] for rule in RULES]
    manual = (REPOSITORY / "docs/deployment.md").read_text()
    listed = dict(re.findall(r"(?m)^\| `(Ternd\w+)` \| (\w+)", manual))
    assert listed == {rule["alert"]: rule["labels"]["severity"] for rule in RULES}


@pytest.fixture(scope="module")
def scraped(start_module_server, tiny_model, tmp_path_factory):
    limited = {"limits": {"tokens_per_day": 1}}
    path = tmp_path_factory.mktemp("monitoring") / "ternd.yaml"
    config = write_tenants(path, ops={"admin": True}, team={}, solo=limited)
    drafts = ["--spec-draft-n-min", 2, "--spec-draft-n-max", 2, "-md", tiny_model]
    disk = disk_flags(path.parent)
    absent = ["--cluster-database", f"postgresql:///usage?host={path.parent}"]  # a socket's folder
    return start_module_server(*config, "-m", tiny_model, *disk, *drafts, *absent, key="key-ops")


def send_traffic(server):
    body = {"prompt": list(range(10, 80)), "max_tokens": 6, "ignore_eos": True}
    for tenant in ("team", "solo", "solo"):
        server.request("POST", "/v1/completions", body, bearer(tenant))


@pytest.fixture(scope="module")
def query(scraped, tmp_path_factory):
    """Asks a Prometheus that has scraped the server, and gives the series of its answer."""
    job = {
        "job_name": "ternd",
        "scrape_interval": "1s",
        "authorization": {"credentials": "key-ops"},
        "static_configs": [{"targets": [f"127.0.0.1:{scraped.port}"]}],
    }
    folder = tmp_path_factory.mktemp("prometheus")
    config, log = folder / "prometheus.yaml", folder / "log"
    config.write_text(json.dumps({"scrape_configs": [job]}))
    command = [
        unpacked_program("prometheus", "prometheus"),
        f"--config.file={config}",
        f"--storage.tsdb.path={folder / 'data'}",
        "--web.listen-address=127.0.0.1:0",
    ]

    def port_once_ready():
        text = log.read_text()
        assert process.poll() is None, text
        return "Server is ready" in text and re.search(r"address=127\.0\.0\.1:([1-9]\d*)", text)

    def ask(expression):
        with closing(HTTPConnection("127.0.0.1", port, PATIENCE_SECONDS)) as connection:
            connection.request("GET", f"/api/v1/query?query={urllib.parse.quote(expression)}")
            answer = json.load(connection.getresponse())
        assert answer["status"] == "success", (expression, answer)
        return answer["data"]["result"]

    def scrape_after_traffic(rounds):
        send_traffic(scraped)
        wait_until(
            lambda: ask(f'ternd_admission_rejections_total{{tenant="solo"}} == {2 * rounds - 1}'),
            "a scrape",
        )

    with log.open("w") as stderr, subprocess.Popen(command, stderr=stderr) as process:
        try:
            port = int(wait_until(port_once_ready, "Prometheus")[1])
            for rounds in (1, 2):  # a rate takes two samples
                scrape_after_traffic(rounds)
            yield ask
        finally:
            process.kill()


def test_prometheus_answers_a_query_by_tenant(query):
    series = query("sum by (tenant) (ternd_generation_tokens_total)")
    tokens = {each["metric"]["tenant"]: each["value"][1] for each in series}
    assert tokens == {"team": "12", "solo": "6", "ops": "0"}


def test_each_query_of_the_dashboard_returns_data(query):
    targets = [target for panel in DASHBOARD["panels"] for target in panel.get("targets", [])]
    assert len(targets) > 20
    for target in targets:
        expression = re.sub(r"\$(instance|tenant)", ".*", target["expr"])
        series = query(expression.replace("$__rate_interval", "1h"))
        assert any(math.isfinite(float(each["value"][1])) for each in series), expression
        for label in re.findall(r"{{(\w+)}}", target.get("legendFormat", "")):
            assert label in series[0]["metric"], expression


def test_the_dashboards_variables_have_values(query):
    _, *variables = DASHBOARD["templating"]["list"]
    assert [variable["name"] for variable in variables] == ["instance", "tenant"]
    for variable in variables:
        metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
        assert query(f'{metric}{{{label}!=""}}'), variable["query"]


def test_the_alerts_and_the_autoscaler_name_real_series(query):
    selectors = re.findall(r"\b(?:ternd_\w+|up)\b(?:{.*?})?", " ".join(r["expr"] for r in RULES))
    selectors += re.findall(r"ternd_\w+", (DEPLOY / "kubernetes/autoscaler.yaml").read_text())
    assert len(selectors) > len(RULES)
    for selector in selectors:
        assert query(selector.replace('"500"', '"429"')), selector
