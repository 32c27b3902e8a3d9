# Sourced by the other scripts: makes .venv on first use, and again when the dependencies change.
# It uses uv and the lock file where uv exists, and otherwise venv and pip.

root=$(cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.." && pwd)
venv=${TCFR_VENV:-$root/.venv}

find_python() {
  local name
  for name in ${PYTHON:-python3 python3.12 python3.11 python3.13 python}; do
    if "$name" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      "$name" -c 'import sys; print(sys.executable)'
      return
    fi
  done
  echo "tcfr needs Python 3.11 or later. Install it, or name it in \$PYTHON." >&2
  return 1
}

# ensure_environment run|dev
ensure_environment() {
  local stamp="$venv/.tcfr-$1" wanted python
  wanted="$root $(cat "$root/pyproject.toml" "$root/uv.lock" | cksum)"
  if [ -x "$venv/bin/tcfr" ] && [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ]; then
    return
  fi
  echo "Setting up $venv ..." >&2
  if "$venv/bin/python" -c '' 2>/dev/null; then python=$venv/bin/python; else python=$(find_python); fi
  if uv --version >/dev/null 2>&1; then
    local groups=--no-dev
    [ "$1" = dev ] && groups=--dev
    UV_PROJECT_ENVIRONMENT=$venv uv sync --quiet --frozen --inexact --compile-bytecode \
      --project "$root" --python "$python" --extra web "$groups" >&2
  else
    "$venv/bin/python" -c '' 2>/dev/null || "$python" -m venv --clear "$venv" >&2
    "$venv/bin/python" -m pip --version >/dev/null 2>&1 || "$venv/bin/python" -m ensurepip >&2
    local groups=()
    if [ "$1" = dev ]; then
      "$venv/bin/python" -m pip install --quiet 'pip>=25.1' >&2 # for --group
      groups=(--group "$root/pyproject.toml:dev")
    fi
    "$venv/bin/python" -m pip install --quiet --editable "$root[web]" ${groups[@]+"${groups[@]}"} >&2
  fi
  echo "$wanted" | tee "$stamp" >"$venv/.tcfr-run"
}
