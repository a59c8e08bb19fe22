"""Data, models and outputs in a real S3 server."""

import errno
import gzip
import io
import itertools
import json
import multiprocessing
import shutil
import socket
import ssl
import subprocess
import tempfile
import threading
from pathlib import Path

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet
import pytest
from helpers import COMMAND, learned, may_warn, weights_of, write
from requirements import peer, unavailable
from servers import until
from stores import Proxy, send_to

import trenches
from trenches import limits
from trenches.stores.locations import location

COLUMNS = ["click", "country", "device", "topic", "ad", "bid"]


@pytest.fixture
def log(ads):
    return ads[:12_000].select(COLUMNS)


@pytest.fixture
def small_pieces(bucket, monkeypatch):
    monkeypatch.setattr("trenches.stores.reading._PIECE_BYTES", 2**13)


def test_every_place_gives_the_predictions_of_a_local_csv(cli, bucket, kafka, log, small_pieces):
    csv = write("log.csv", log)
    pyarrow.orc.write_table(log, "log.orc", stripe_size=2**14)
    pyarrow.parquet.write_table(log, "log.parquet", row_group_size=5000)
    with pa.ipc.new_file("log.arrow", log.schema) as arrow:
        arrow.write_table(log, 1000)
    for start in range(0, len(log), 4000):
        peer("deltalake").write_deltalake("table", log[start : start + 4000], mode="append")
    places = ["log.orc", "table", bucket.put_folder("table", "table"), kafka.create("log")]
    kafka.send("log", map(json.dumps, log.to_pylist()))
    places += [
        bucket.put(name, Path(name)) for name in ("log.csv", "log.orc", "log.parquet", "log.arrow")
    ]
    places.append(bucket.put("log.csv.gz", gzip.compress(csv.read_bytes())))
    cli("train", csv, "-o", "m")
    expected = cli("predict", "m", csv).out
    for place in places:
        cli("train", place, "-o", "other", "--until-end")
        assert cli("predict", "other", place, "--until-end").out == expected, place


@may_warn("new to the model")
def test_folders_and_patterns_are_read_as_on_disk(bucket, log):
    for number in 1, 2, 10:
        write(f"logs/site=a%2F{number} é/part.csv", log[300 * number : 300 * number + 300])
    write("logs/_SUCCESS", ""), write("logs/site=x/_temporary/part.csv", "click\n7\n")
    bucket.put_folder("logs", "logs"), bucket.put("logs/", b""), bucket.put("logs/empty/", b"")
    bucket.put("logs-old/part.csv", b"click\n7\n")
    expected = learned("logs")
    assert "site=a/10 é" in expected
    for name in "logs", "logs/", "logs/site=*/part.csv", "logs/**/*.csv", "logs/site=a*":
        assert learned(bucket / name) == expected == learned(name), name
    assert learned((bucket / "logs").replace("s3:", "s3a:")) == expected


def test_a_listing_goes_on_past_a_page(cli, bucket, monkeypatch):
    monkeypatch.setattr("trenches.stores.buckets._OBJECTS_LISTED_AT_ONCE", 7)
    for number in range(30):
        bucket.put(f"logs/part-{number}.csv", f"click,ad\n{number % 2},a{number}\n".encode())
    summary = cli("train", bucket / "logs", "--json").json
    assert summary["inputs"] == [bucket / f"logs/part-{number}.csv" for number in range(30)]


def test_every_command_takes_and_writes_objects(cli, bucket):
    data, model = bucket / "log.parquet", bucket / "models/m"
    cli("simulate", "-o", data, "--rows=3000", "--truth", bucket / "truth.csv")
    config = bucket.put("ctr.toml", b'ignore = ["time", "query_id"]')
    results = ["--metrics", bucket / "metrics.csv", "--report", bucket / "report.html"]
    cli(
        "train",
        data,
        "-o",
        model,
        "--config",
        config,
        "--predictions",
        bucket / "p.csv.gz",
        *results,
    )
    cli("predict", model, data, "-o", bucket / "predicted.csv")
    assert (
        bucket.get("predicted.csv").decode()
        == cli("predict", write("m", bucket.get("models/m")), data).out
    )
    cli("explain", model, data, "-o", bucket / "explained.parquet")
    cli("calibrate", model, data, "-o", model, "--allow=learned")
    cli("evaluate", model, data, "--against", "m", *results)
    cli("export", model, "-o", bucket / "serving")
    assert cli("inspect", bucket / "serving", "--json").json["rows"] == 3000
    cli("import", bucket.put("three.txt", b"1 1\n2 0\n-0.083333333 0\n"), "-o", bucket / "imported")
    shown = bucket.put("shown.csv", b"id,time\na,1000000000\nb,1000000001\n")
    clicks = bucket.put("clicks.csv", b"id,time\nb,1000000002\n")
    cli(
        "join",
        shown,
        clicks,
        "-o",
        bucket / "joined.csv",
        "--on=id",
        "--time=time",
        "--no-closed-only",
    )
    assert bucket.get("joined.csv").endswith(b"b,1000000001,1\n")
    assert pyarrow.parquet.read_table(io.BytesIO(bucket.get("explained.parquet"))).num_rows > 3000
    assert not [key for key in bucket.keys() if key.endswith(".part")]  # noqa: SIM118
    assert "used twice" in cli("predict", model, data, "-o", data, status=2).err
    assert "not replaced" in cli("predict", "m", data, "-o", model, status=2).err
    assert (
        "inside the input"
        in cli("train", bucket / "models", "-o", bucket / "models/n", status=2).err
    )


def test_python_takes_and_writes_objects(bucket, log):
    model = trenches.Model()
    data = bucket.put("log.csv", write("log.csv", log))
    model.learn(data, checkpoint=bucket / "m", checkpoint_every=5000).report(bucket / "report.html")
    model.export(bucket / "serving")
    assert trenches.load(bucket / "serving").predict(data) == pytest.approx(model.predict(log))
    assert weights_of(bucket / "m") == weights_of(model) and b"<html" in bucket.get("report.html")
    with pytest.raises(trenches.ModelFileError, match="absent: there is no such object"):
        trenches.load(bucket / "absent")


def test_resuming_fetches_no_object_that_it_has_learned(cli, bucket, proxy, log):
    for day in 1, 2:
        bucket.put(f"logs/{day}.csv", write("part.csv", log[3000 * day - 3000 : 3000 * day]))
    cli("train", bucket / "logs", "-o", bucket / "m")
    bucket.put("logs/3.csv", write("part.csv", log[6000:9000]))
    proxy.seen.clear()
    assert cli("train", bucket / "logs", "--resume", bucket / "m", "--json").json["rows"] == 3000
    assert not [path for _, path, _ in proxy.seen if path.endswith(("1.csv", "2.csv"))]
    bucket.put("logs/3.csv", write("part.csv", log[6000:]))
    assert cli("train", bucket / "logs", "--resume", bucket / "m", "--json").json["rows"] == 3000
    cli("train", write("all.csv", log), "-o", "whole")
    assert weights_of(bucket / "m") == weights_of("whole")


def test_the_later_of_two_overlapping_saves_is_refused(cli, bucket, proxy, log):
    cli("train", write("a.csv", log[:3000]), "-o", bucket / "m")
    proxy.seen.clear()
    command = [*COMMAND, "train", "-", "--resume", bucket / "m"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as slow:
        until(lambda: any(each[:2] == ("GET", f"/{bucket.name}/m") for each in proxy.seen))
        loaded = trenches.load(bucket / "m")
        cli(
            "train",
            write("b.csv", log[3000:5000]),
            "--resume",
            bucket / "m",
            "--checkpoint-every=500",
        )
        said = slow.communicate(write("c.csv", log[5000:]).read_bytes(), 120)[1]
    assert slow.returncode == 1 and b"another run has replaced it" in said
    with pytest.raises(trenches.TrenchesError, match="another run has replaced it"):
        loaded.save(bucket / "m")
    assert cli("inspect", bucket / "m", "--json").json["rows"] == 5000


def test_the_store_itself_refuses_a_save_that_loses_a_race(cli, bucket, proxy, log):
    cli("train", write("a.csv", log[:3000]), "-o", bucket / "m")
    cli("train", write("b.csv", log[:100]), "-o", "other")

    def overtake(method, path):
        if (method, path) == ("PUT", f"/{bucket.name}/m"):
            bucket.put("m", Path("other"))

    proxy.fault = overtake
    cli("train", write("c.csv", log[3000:]), "--resume", bucket / "m", status=1)
    assert bucket.get("m") == Path("other").read_bytes()


@pytest.mark.long
@pytest.mark.parametrize("fault", [500, 503, 429, "drop", "cut", "lose"])
def test_a_failing_request_is_tried_again(cli, bucket, proxy, log, small_pieces, fault):
    cli("train", write("a.csv", log[:1000]), "-o", "m")
    bucket.put("m", Path("m")), bucket.put("logs/b.parquet", write("b.parquet", log[1000:2000]))
    bucket.put("logs/c.csv", write("c.csv", log[2000:3000]))
    turns = {}
    proxy.fault = lambda *asked: next(turns.setdefault(asked, itertools.cycle([fault, None])))
    cli("train", bucket / "logs", "--resume", bucket / "m")
    assert {"GET", "PUT"} <= {method for method, _, failed in proxy.seen if failed}
    cli("train", "b.parquet", "c.csv", "--resume=m")
    assert weights_of(write("stored", bucket.get("m"))) == weights_of("m")


def test_a_store_that_fails_for_good_gives_one_line_and_leaves_the_model(
    cli, bucket, proxy, log, monkeypatch
):
    monkeypatch.setattr(limits, "STORE_SECONDS", 0)
    data, model = bucket.put("log.csv", write("log.csv", log)), bucket / "m"
    cli("train", write("a.csv", log[:10]), "-o", model)
    before = bucket.get("m")

    def refusal(*arguments):
        (line,) = [e for e in cli("train", *arguments, status=1).err.splitlines() if "error" in e]
        assert "dummy" not in line and len(line) < 200 and bucket.get("m") == before
        return line

    assert "there is no bucket 'absent'" in refusal("s3://absent/log.csv", "--resume", model)
    assert "there is no bucket 'absent'" in refusal(data, "-o", "s3://absent/m")
    assert "there is no bucket 'absent'" in refusal(data, "--resume", "s3://absent/m", "-o", "n")
    assert "no such object" in refusal(bucket / "absent.csv", "--resume", model)
    assert "no file has this name" in refusal(bucket / "*.tsv", "--resume", model)
    for method, key in ("GET", "log.csv"), ("PUT", "m"):
        failing = method, f"/{bucket.name}/{key}"
        bucket.put("log.csv", write("log.csv", log[len(key) :]))
        proxy.fault = lambda *asked, failing=failing: 500 if asked == failing else None
        assert "the store answers 500" in refusal(data, "--resume", model)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-wrong")
    assert "refuses the credentials" in refusal(data, "--resume", model)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        send_to(f"http://127.0.0.1:{closed.getsockname()[1]}", monkeypatch)
        assert "cannot be reached" in refusal(data, "--resume", model)


def test_a_secret_in_a_name_is_not_repeated(cli, bucket):
    for name in "s3://key:hunter2@bucket/log.csv", "s3://bucket/log.csv?X-Amz-Signature=hunter2":
        for arguments in [name], ["log.csv", "-o", name]:
            assert "hunter2" not in cli("train", *arguments, status=2).err


def test_a_profile_gives_the_credentials_and_the_endpoint(bucket, log, monkeypatch):
    minio = peer("bench.services.minio")
    for name in "ENDPOINT_URL", "ENDPOINT_URL_S3", "ACCESS_KEY_ID", "SECRET_ACCESS_KEY":
        monkeypatch.delenv(f"AWS_{name}")
    profile = f"[profile ads]\nendpoint_url={bucket.client.meta.endpoint_url}\n"
    profile += f"aws_access_key_id={minio.KEY}\naws_secret_access_key={minio.SECRET}\n"
    monkeypatch.setenv("AWS_CONFIG_FILE", str(write("config", profile)))
    monkeypatch.setenv("AWS_PROFILE", "ads")
    model = trenches.Model()
    model.learn(bucket.put("log.csv", write("log.csv", log))).report("report.html")
    model.save("m")
    assert b"dummy" not in Path("m").read_bytes() + Path("report.html").read_bytes()


def test_an_object_that_is_replaced_while_it_is_read_is_an_error(
    cli, bucket, proxy, log, small_pieces
):
    data, gets = bucket.put("log.csv", write("log.csv", log)), itertools.count()

    def replace(method, path):
        if method == "GET" and path.endswith("log.csv") and next(gets) == 2:
            bucket.put("log.csv", write("other.csv", log[1:]))

    proxy.fault = replace
    assert "replaced while it was being read" in cli("train", data, status=1).err


def test_gs_is_read_and_written_through_the_xml_api(cli, bucket, proxy, log):
    resources = [f"arn:aws:s3:::{bucket.name}", f"arn:aws:s3:::{bucket.name}/*"]
    anyone = {"Effect": "Allow", "Principal": "*", "Action": "s3:*", "Resource": resources}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [anyone]})
    bucket.client.put_bucket_policy(Bucket=bucket.name, Policy=policy)
    bucket.put("logs/a.parquet", write("a.parquet", log))
    cli("train", f"gs://{bucket.name}/logs", "-o", f"gs://{bucket.name}/m")
    cli("train", "a.parquet", "-o", "m")
    assert weights_of(f"gs://{bucket.name}/m") == weights_of("m") != {}
    assert proxy.tokens == {"Bearer emulator"}
    assert not [path for _, path, _ in proxy.seen if "computeMetadata" in path]


@pytest.mark.long
def test_a_server_follows_a_model_that_a_learner_publishes_there(cli, bucket, serve, log):
    cli("train", write("a.csv", log[:1000]), "-o", bucket / "first")
    live = bucket / "live"
    learner = serve(
        bucket / "first", "--learn", "--state=s", "--wait=0", "--publish", live, "--save-every=0"
    )
    follower = serve(live)
    before = follower.status()["model"]
    learner.show("a", ad="new")
    until(lambda: follower.status()["model"] != before)
    assert (
        "must be on a local disk"
        in cli("serve", live, "--learn", "--state", bucket / "s", status=2).err
    )


@pytest.mark.long
@may_warn("has learned the table")
def test_workers_need_no_shared_files(bucket, log):
    peer("ray")
    pyarrow.parquet.write_table(log[:6000], "a.parquet", row_group_size=2000)
    bucket.put("logs/a.parquet", Path("a.parquet"))
    for arguments in ["-o", bucket / "m"], ["--resume", bucket / "m", "--checkpoint-every=1000"]:
        command = [*COMMAND, "train", bucket / "logs", "--workers=2", *arguments, "--json"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0 and json.loads(done.stdout)["rows"] == 6000, done.stderr
        bucket.put("logs/b.csv", write("b.csv", log[6000:]))
    alone = trenches.Model()
    expected = alone.learn(log)
    found = trenches.load(bucket / "m").evaluate(log)
    assert found.features == expected.features
    assert found.variants["default"].log_loss == pytest.approx(
        alone.evaluate(log).variants["default"].log_loss, rel=0.02
    )


@pytest.mark.parametrize(
    ("module", "extra", "place"),
    [
        ("obstore", "stores", "s3://b/k"),
        ("deltalake", "delta", "t"),
        ("confluent_kafka", "kafka", "kafka://127.0.0.1:1/t"),
    ],
)
def test_a_missing_extra_gives_its_command(module, extra, place):
    write("t/_delta_log/0.json", "")
    code = f"import sys; sys.modules[{module!r}] = None; from trenches.cli import main; main()"
    done = subprocess.run([COMMAND[0], "-c", code, "train", place], capture_output=True, text=True)
    assert done.returncode == 1 and f"pip install '.[{extra}]'" in done.stderr


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (503, None),
        ((409, "OperationAborted"), None),
        ((400, "RequestTimeout"), None),
        ((403, "InvalidObjectState"), "Restore it"),
        ((403, "RequestTimeTooSkewed"), "clock"),
        ((400, "ExpiredToken"), "refuses the credentials"),
        ((400, "InvalidArgument"), "answers 400 InvalidArgument"),
        (301, "another region"),
    ],
)
def test_a_failure_is_judged_by_its_status_and_code(bucket, proxy, fault, said):
    key = "redirect InvalidPath token request status code: 404 <Code>NoSuchBucket</Code>"
    path, faults = location(bucket.put(key, b"whole")), iter([fault] * 4)
    proxy.fault = lambda method, _: next(faults, None) if method == "GET" else None
    if said is None:
        assert path.read_text("utf-8") == "whole"
    else:
        with pytest.raises(trenches.TrenchesError, match=said):
            path.read_text("utf-8")


def test_a_save_that_meets_conflicts_is_tried_again(cli, bucket, proxy, log):
    cli("train", write("a.csv", log[:100]), "-o", bucket / "m")
    faults, save = iter([(409, "ConditionalRequestConflict")] * 4), ("PUT", f"/{bucket.name}/m")
    proxy.fault = lambda *asked: next(faults, None) if asked == save else None
    cli("train", write("b.csv", log[100:200]), "--resume", bucket / "m")
    assert cli("inspect", bucket / "m", "--json").json["rows"] == 200


def test_a_forked_child_gets_a_clear_error(bucket):
    path = location(bucket.put("a", b"whole"))
    assert path.read_text("utf-8") == "whole"
    with multiprocessing.get_context("fork").Pool(1) as pool:
        reading = pool.apply_async(path.read_text, ["utf-8"])
        with pytest.raises(trenches.TrenchesError, match="spawn"):
            reading.get(30)


@pytest.mark.parametrize("variable", [None, "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"])
@pytest.mark.parametrize("service", ["s3", "sts"])
def test_the_endpoint_is_the_one_that_botocore_chooses(bucket, monkeypatch, variable, service):
    monkeypatch.delenv("AWS_ENDPOINT_URL"), monkeypatch.delenv("AWS_ENDPOINT_URL_S3")
    own = bucket.client.meta.endpoint_url
    if variable:
        monkeypatch.setenv(variable, f"{own}/variable")
    config = f"[default]\nendpoint_url={own}/profile\nservices=ours\n"
    config += f"[services ours]\n{service} =\n  endpoint_url = {own}/service\n"
    monkeypatch.setenv("AWS_CONFIG_FILE", str(write("config", config)))
    expected = peer("botocore.session").Session().create_client("s3").meta.endpoint_url
    assert location(bucket / "a").bucket.access.endpoint == expected


def test_a_private_authority_is_trusted_through_the_ca_bundle(bucket, monkeypatch):
    if not shutil.which("openssl"):
        unavailable("openssl is not installed")
    command = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out ca.pem -subj /CN=test"
    command += " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    subprocess.run(command.split(), check=True, capture_output=True)
    tls, path = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), location(bucket.put("a", b"whole"))
    tls.load_cert_chain("ca.pem", "key.pem")
    with Proxy(bucket.client.meta.endpoint_url.removeprefix("http://")) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"https://127.0.0.1:{server.server_port}")
        with pytest.raises(trenches.TrenchesError, match="AWS_CA_BUNDLE"):
            path.read_text("utf-8")
        monkeypatch.setenv("AWS_CA_BUNDLE", "absent.pem")
        with pytest.raises(trenches.TrenchesError, match=r"absent\.pem"):
            path.read_text("utf-8")
        monkeypatch.setenv("AWS_CA_BUNDLE", "ca.pem")
        assert path.read_text("utf-8") == "whole"
        server.shutdown()


class FullFile(io.BytesIO):
    def write(self, _):
        raise OSError(errno.ENOSPC, "No space left on device")


def test_a_full_temporary_folder_is_named(cli, bucket, log, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", FullFile)
    data, held_out = write("a.csv", log[:100]), write("b.csv", log[100:200])
    for flags in ["-o", bucket / "m"], ["--validate", held_out, "--passes=2"]:
        said = cli("train", data, *flags, status=1).err
        assert f"{tempfile.gettempdir()}: No room" in said and "TMPDIR" in said
