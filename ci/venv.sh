# Makes .venv-ci from the pinned versions, unless it has them, and puts it on the path.
venv=.venv-ci
if ! cmp -s ci/requirements.txt "$venv/requirements.txt"; then
  "${PYTHON:-python3}" -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet --requirement ci/requirements.txt
  cp ci/requirements.txt "$venv/"
fi
export PATH="$PWD/$venv/bin:$PATH"
