#!/usr/bin/env bash
# Installs Trenches into a clean environment outside the checkout, and runs the main job from there.
# Usage: tests/install.sh REQUIREMENT [PYTHON], such as dist/*.whl or git+file://$PWD
# With WARM=1 it first takes the steps of examples/Dockerfile, and the job must compile nothing.
set -euo pipefail
scratch=$(mktemp -d)
trap 'chmod -R u+w "$scratch"; rm -rf "$scratch"' EXIT

"${2:-python3}" -m venv "$scratch/env"
"$scratch/env/bin/python" -m pip install --quiet --disable-pip-version-check "$1"
if [[ ${WARM:-} ]]; then
  [[ $(uname -m) != x86_64 ]] || export NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES=+avx2
  "$scratch/env/bin/trenches" warm
fi

mkdir "$scratch/work"
cd "$scratch/work"
unset NUMBA_CACHE_DIR XDG_CACHE_HOME
export HOME=$PWD PATH=$scratch/env/bin:$PATH
chmod -R a-w ../env
# Root writes anywhere, unless it gives up that right.
bound=()
((EUID)) || bound=(setpriv --bounding-set=-dac_override --inh-caps=-dac_override)

"${bound[@]}" bash -euo pipefail <<'JOB'
trenches simulate -o clicks.csv --rows 20000
trenches train clicks.csv -o ctr.model --ignore time,query_id --slice country --report report.html
trenches export ctr.model -o serving.model
trenches predict serving.model clicks.csv -o predictions.csv
python -c '
import numpy, os, pathlib, sys, trenches
written = numpy.loadtxt("predictions.csv", skiprows=1)
assert len(written) == 20000 and written.std() > 0
assert numpy.allclose(trenches.load("ctr.model").predict("clicks.csv"), written, atol=1e-9, rtol=0)
# The install is read-only, so what the job compiled went to the cache in its home.
assert any(pathlib.Path.home().rglob("*.kernel")) != bool(os.environ.get("WARM"))
print("The main job ran on Python", sys.version.split()[0])
'
JOB
