# Makes .venv-ci from the pinned versions, unless it has them, and puts it on the path.
# A function `meanwhile`, if there is one, is called as soon as the engine can be built.
venv=.venv-ci
export PATH="$PWD/$venv/bin:$PATH"
# Python then compiles only the modules that are used, and keeps them for the hundreds of processes that tests start.
unset PYTHONDONTWRITEBYTECODE
install_pinned() { "$venv/bin/pip" install --quiet --no-compile "$@"; }
if ! cmp -s ci/requirements.txt "$venv/requirements.txt"; then
  rm -rf "$venv"
  "${PYTHON:-python3}" -m venv "$venv"
  hash -r
  install_pinned --constraint ci/requirements.txt $(grep -E '^(scikit.build.core|nanobind|cmake|ninja)==' ci/requirements.txt)
fi
if declare -F meanwhile >/dev/null; then meanwhile; fi
if ! cmp -s ci/requirements.txt "$venv/requirements.txt"; then
  # PyTorch's CUDA build asks for an older NVRTC than our users get, so ours goes in after it.
  grep -v '^nvidia-' ci/requirements.txt >"$venv/first.txt"
  install_pinned --requirement "$venv/first.txt"
  install_pinned --no-deps --requirement ci/requirements.txt
  cp ci/requirements.txt "$venv/"
fi
