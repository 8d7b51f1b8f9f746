"""A local file that becomes another, with its size and time kept. Staging is in MinIO only so that a run can be held."""

import os

import pytest
from mocks import fails
from processes import Hold, Process, reserve_port, until
from proxy import Fault


def replace(file, text, way):
    before, new = file.stat(), file if way == "in place" else file.with_name("new")
    new.write_text(text)
    os.utime(new, ns=(before.st_atime_ns, before.st_mtime_ns))
    new.rename(file)
    assert (file.stat().st_size, file.stat().st_mtime_ns) == (before.st_size, before.st_mtime_ns)


def reads_records(request):
    return request.method == "GET" and "/records-" in request.target


@pytest.mark.parametrize("way", ["in place", "renamed"])
def test_in_mid_run(minio, proxy, diff, tmp_path, way):
    (tmp_path / "a.csv").write_text("id,v\n1,x\n")
    (tmp_path / "b.csv").write_text("id,v\n1,y\n")
    front, once = proxy(minio.port), iter([True])

    def rule(request):
        if reads_records(request) and next(once, False):
            replace(tmp_path / "b.csv", "id,v\n1,z\n", way)

    front.rule = rule
    run = diff("a.csv", "b.csv", "--key=id", f"--staging=s3://{minio.bucket()}", env=minio.env(url=front.url))
    fails(run, "input_changed", "b.csv", "size and time")


@pytest.mark.parametrize("way", [None, "in place", "renamed"])
def test_between_a_suspend_and_a_resume(binary, minio, proxy, tmp_path, way):
    for name in "a.csv", "b.csv":
        (tmp_path / name).write_text("id,v\n1,x\n")
    front, started = proxy(minio.port), []
    front.rule = hold = Hold(reads_records)

    def start(*words):
        started.append(Process([binary, *words], minio.env(url=front.url), tmp_path / str(len(started))))
        return started[-1]

    with reserve_port() as port:
        address = f"127.0.0.1:{port.getsockname()[1]}"
        command = ["coordinator", tmp_path / "a.csv", tmp_path / "b.csv", "--key=id", "--json=-", "--run-id=nightly"]
        command += [f"--listen={address}", f"--staging=s3://{minio.bucket()}"]
        try:
            first = start(*command)
            start("worker", f"--coordinator=http://{address}")
            hold.await_request()
            until(
                lambda: sum(e["outcomes"] for e in first.events("wrote the journal")) == len(first.events("accepted"))
            )
            first.terminate()
            assert first.status == 143
            hold.release(Fault.CUT)
            if way:
                replace(tmp_path / "b.csv", "id,v\n1,y\n", way)
            second = start(*command)
            assert second.report["verdict"] == ("different" if way else "same")
            assert bool(second.events("resuming")) == (not way)
        finally:
            hold.release(Fault.CUT)
            for process in started:
                process.kill()
                process.wait()
