#!/bin/bash
# Install or upgrade edgeface as a service on 64-bit Raspberry Pi OS Bookworm or Trixie.
#
#   sudo firmware_scripts/install.sh [--network | --no-network]
#
#   --network     open the page to the home network, behind a new password
#   --no-network  keep the page on this device. Without either, a first installation asks
#
# The program goes to /opt/edgeface. The configuration in /etc/edgeface and the data in /var/lib/edgeface
# are created once. An upgrade leaves them alone, unless one of these options turns on the page and storage.
# A failed upgrade leaves the old version in place.
set -euo pipefail
umask 022

scripts=$(dirname "$(realpath "$0")")
prefix=/opt/edgeface
config=/etc/edgeface/edgeface.toml
unit=/etc/systemd/system/edgeface.service
python=/usr/bin/python3 # apt's picamera2 belongs to this one, whatever else is on PATH
data=/var/lib/edgeface
network= # yes or no, once it is decided
password=
fresh= # the environment being built, until it is put into use

say() { echo "==> $*"; }
die() { echo "${0##*/}: $*" >&2; exit 1; }

check_system() {
    command -v dpkg >/dev/null || die "this needs Raspberry Pi OS or Debian; elsewhere, install with pip"
    # Ask dpkg, not uname: the 32-bit system boots a 64-bit kernel on the Pi 4 and 5.
    local architecture
    architecture=$(dpkg --print-architecture)
    [[ $architecture == arm64 || $architecture == amd64 ]] ||
        die "this system is $architecture, and onnxruntime needs a 64-bit one, not 32-bit." \
            "Write 'Raspberry Pi OS Lite (64-bit)' to the card; it runs on the Pi 3, 4, 5 and Zero 2."
    [[ ! -x $python ]] || "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
        die "$("$python" --version) is too old: use Raspberry Pi OS Bookworm or Trixie"
    [[ -f $scripts/../pyproject.toml ]] || die "run this script from a whole copy of the repository"
    ((EUID == 0)) || die "this needs root: run it with sudo"
}

offer_the_network() {
    [[ ! $network && ! -e $config ]] || return 0
    local answer=no # what nobody was asked about stays on this device
    [[ ! -t 0 ]] || read -rp "Open the page to phones on your home network, behind a password? [Y/n] " answer
    [[ ${answer,,} =~ ^(y|yes|)$ ]] && network=yes || network=no
}

install_system_packages() {
    say "Installing system packages"
    local packages=(passwd python3-venv python3-numpy python3-pil) name
    apt-get -qq update
    for name in python3-picamera2 python3-lgpio; do # plain Debian may lack these
        if [[ $(LC_ALL=C apt-cache policy "$name") =~ Candidate:\ [0-9] ]]; then
            packages+=("$name")
        else
            echo "apt has no $name, so it is left out. USB cameras, streams and files work without it."
        fi
    done
    DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 -o DPkg::Use-Pty=0 install \
        --no-install-recommends "${packages[@]}" >/dev/null
}

build_environment() {
    say "Installing edgeface; on a Pi this takes some minutes"
    fresh=$(mktemp -d "$prefix/venv-XXXXXX")
    chmod 755 "$fresh"
    "$python" -m venv --system-site-packages "$fresh"
    # picamera2's compiled parts are built against apt's numpy, so pip must leave that one in use,
    # also when someone runs it by hand later.
    "$python" -I -c 'import numpy; print(f"numpy=={numpy.__version__}")' >"$fresh/constraints.txt"
    printf '[install]\nconstraint = %s\n' "$fresh/constraints.txt" >"$fresh/pip.conf"
    # /tmp is in memory on Trixie, and small on a Zero 2.
    TMPDIR=/var/tmp "$fresh/bin/python" -I -m pip install --quiet --no-cache-dir --disable-pip-version-check \
        --only-binary :all: --constraint "$fresh/constraints.txt" "$scripts/..[camera,train]"
    "$fresh/bin/edgeface" doctor --no-camera >"$fresh/doctor.txt" ||
        { cat "$fresh/doctor.txt" >&2; die "the new version does not work here"; }
}

create_account() {
    id edgeface &>/dev/null ||
        useradd --system --user-group --home-dir "$data" --shell /usr/sbin/nologin edgeface
    local group
    for group in video gpio; do
        ! getent group "$group" >/dev/null || usermod --append --groups "$group" edgeface
    done
    [[ -e $data ]] || install -d -o edgeface -g edgeface -m 750 "$data"
}

# has FILE TABLE
has() {
    "$python" -I -c 'import sys, tomllib
sys.exit(sys.argv[2] not in tomllib.loads(open(sys.argv[1], encoding="utf-8-sig").read()))' "$@"
}

# turn_on FILE TABLE LINE...: in place of the example's commented table and keys, or else at the end.
turn_on() {
    local file=$1 table=$2 line
    shift 2
    sed -i "s/^# \[$table\]\$/[$table]/" "$file"
    has "$file" "$table" || printf '\n[%s]\n' "$table" >>"$file"
    for line in "$@"; do
        # Through stdin, as other users can read a command line.
        sed -i -f - "$file" <<END
/^\[$table\]\$/,/^\$/{/^# ${line%% *} = /d}
/^\[$table\]\$/a $line
END
    done
}

configure() {
    [[ $network ]] || return 0
    if [[ -e $config ]] && has "$config" page; then
        say "$config has a [page] already, which is left as it is"
        return
    fi
    # The configuration holds passwords: the service reads it, and only root writes it.
    local draft=$config.new
    if [[ -e $config ]]; then
        cp -p "$config" "$draft"
    else
        install -D -g edgeface -m 640 "$scripts/edgeface.toml" "$draft"
        turn_on "$draft" detection "gallery = \"$data/people.onnx\""
        turn_on "$draft" events "motion = true"
    fi
    has "$draft" storage || turn_on "$draft" storage "clips = true" "folder = \"$data/recordings\""
    if [[ $network == yes ]]; then
        # 80 bits, without the letters that look like digits.
        password=$("$python" -I -c 'import secrets
print("-".join("".join(secrets.choice("abcdefghijkmnpqrstuvwxyz23456789") for _ in range(4)) for _ in range(4)))')
        turn_on "$draft" page "password = \"$password\"" 'host = "0.0.0.0"'
    else
        turn_on "$draft" page
    fi
    mv "$draft" "$config"
}

report() {
    say "edgeface is installed"
    if [[ $password ]]; then
        # By IP address: many phones cannot resolve a .local name.
        echo "Page:      http://$("$prefix/current/bin/python" -I -c \
            'from edgeface.watch.addresses import own_host; print(own_host())'):8080"
        echo "           Reserve this address for the Pi in your router, so that it stays the same."
        echo "Password:  $password"
    elif ! has "$config" page; then
        echo "Page:      off; run this again with --network to see visits and name people on a phone"
    elif [[ $network == no ]]; then
        echo "Page:      http://localhost:8080, on this device only"
    fi
    cat <<END
Settings:  sudo nano $config && sudo systemctl restart edgeface
Events:    journalctl -u edgeface -f
Check-up:  sudo -u edgeface edgeface doctor --config $config
END
}

switch_to_new_environment() {
    local new=$fresh
    fresh=
    ln -sfn "$new" "$prefix/next"
    mv -T "$prefix/next" "$prefix/current"
    ln -sf "$prefix/current/bin/edgeface" /usr/local/bin/edgeface
    find "$prefix" -mindepth 1 -maxdepth 1 -name 'venv-*' ! -path "$new" -exec rm -rf {} +
}

start_service() {
    local first=
    [[ -e $unit ]] || first=1
    install -m 644 "$scripts/edgeface.service" "$unit"
    [[ ! $first ]] || systemctl --quiet enable edgeface # an upgrade respects `systemctl disable`
    if [[ ! -d /run/systemd/system ]]; then
        say "systemd is not running, so the service is not started now"
        return
    fi
    systemctl daemon-reload
    if systemctl --quiet is-enabled edgeface || systemctl --quiet is-active edgeface; then
        say "Starting the service"
        systemctl restart edgeface ||
            die "edgeface is installed, but the service did not start: see 'journalctl -u edgeface'"
    fi
}

for argument; do
    case $argument in
    --network) network=yes ;;
    --no-network) network=no ;;
    -h | --help) sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0"; exit ;;
    *) echo "${0##*/}: unknown option '$argument'; see --help" >&2; exit 2 ;;
    esac
done

check_system
offer_the_network
mkdir -p "$prefix"
exec 9<"$prefix"
flock --nonblock 9 || die "another installation is running"
trap '[[ ! $fresh ]] || { rm -rf "$fresh"; echo "${0##*/}: stopped; any earlier version is still in place" >&2; }' EXIT

install_system_packages
build_environment
create_account
configure
switch_to_new_environment
report # first, so that the password is shown even if the service does not start
start_service
