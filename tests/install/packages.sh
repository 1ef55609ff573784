# shellcheck shell=bash
# The life of the packages on a clean Debian 12 with systemd. tests/install/run starts it there.
# shellcheck source=tests/install/common.sh
source /check/common.sh

traces() {
  find / -xdev -iname '*pleat*' -not -path '/check/*' -not -path '/home/*'
  grep -rl pleat /etc /var/lib/dpkg/status /var/lib/systemd /var/cache/debconf/*.dat --exclude='*-' || true
}
status_says() { systemctl show --value -p StatusText pleat | grep -E "$1"; }
user_systemctl() { as_user XDG_RUNTIME_DIR="/run/user/$(id -u volunteer)" systemctl --user "$@"; }

step "The client installs alone, and imports FAHClient's settings when asked to"
mkdir /etc/fahclient
echo "<config><user v='Ada'/><team v='123'/><power v='full'/><fold-anon v='false'/></config>" >/etc/fahclient/config.xml
echo "pleat pleat/import-fahclient boolean true" | debconf-set-selections
install /check/pleat_*.deb
cmp /etc/fahclient/config.xml /etc/pleat/config.xml
id pleat | grep video | grep render
systemctl is-enabled pleat
eventually status_says "no lab is configured"
systemd-analyze verify --man=no pleat.service
systemd-analyze security --offline=true /lib/systemd/system/pleat.service | tail -n 1

step "An ordinary user sees the status and the doctor's report, and is told what the demo needs"
as_user pleatctl status
(as_user pleatctl set user Mallory 2>&1 || true) | grep "only watch"
as_user pleatctl doctor || (($? == 1))
(as_user pleatctl demo 2>&1 || true) | grep "Install the pleat-server package"

step "With the server's package, the demo and a local run fold"
install /check/pleat-server_*.deb
as_user pleatctl demo --units 1 --out demo | tail -n 3
as_user pleatctl run /check/water --out run --steps 100 | tail -n 1

step "The server's service serves a lab that root has made, and reloads"
pleat-server init /var/lib/pleat-server --url http://127.0.0.1:80 --key-bits 2048 >/dev/null
systemctl start pleat-server
echo "title = Reloaded" >>/etc/pleat-server/serve.conf
systemctl reload pleat-server
eventually sh -c 'journalctl -u pleat-server | grep "Read the options again"'
[[ -z $(find /var/lib/pleat-server ! -user pleat-server) ]]
systemctl stop pleat-server
find /var/lib/pleat-server -mindepth 1 -delete

step "The hardened service saves its settings, and refuses to reload bad ones"
pleatctl set core-priority normal
pleatctl set cpus 1
grep core-priority /etc/pleat/config.xml
ls -l /etc/pleat
cp /etc/pleat/config.xml /check/good.xml
echo "<config><team v='many'/></config>" >/etc/pleat/config.xml
if systemctl reload pleat; then false; fi
sed 's/Ada/Grace/' /check/good.xml >/etc/pleat/config.xml
systemctl reload pleat
eventually sh -c 'pleatctl get user | grep Grace'

step "It joins a project and folds, with its core confined"
serve_water 1
pleatctl set sandbox required
fingerprint=$(openssl x509 -in /check/root.pem -noout -fingerprint -sha256)
eventually pleatctl join http://127.0.0.1:8080 --fingerprint "$fingerprint"
cp /etc/pleat/config.xml /check/before.xml
systemctl restart pleat
eventually status_says "folding project 1 at [1-9]"
status_says .
grep -h Sandbox: /var/lib/pleat/log.txt

step "An upgrade in mid-unit keeps the settings and repeats no step"
dpkg-deb --raw-extract /check/pleat_*.deb /check/newer
sed -i 's/^Version: .*/&+next/' /check/newer/DEBIAN/control
dpkg-deb -Znone --build /check/newer /check/next.deb >/dev/null
before=$(systemctl show --value -p InvocationID pleat)
dpkg --install /check/next.deb >/dev/null
eventually has_done 1
stopped=$(journalctl --output cat "_SYSTEMD_INVOCATION_ID=$before" | steps | tail -n 1)
resumed=$(steps </var/lib/pleat/log.txt | sed -n 1p)
echo "Last reported before the upgrade: step $stopped. Resumed at: step $resumed"
((stopped > 0 && resumed >= stopped && resumed < 10000))
cmp /check/before.xml /etc/pleat/config.xml

step "The watchdog restarts a daemon that hangs"
mkdir /run/systemd/system/pleat.service.d
printf '[Service]\nWatchdogSec=5\nTimeoutAbortSec=1\nRestartSec=1\n' >/run/systemd/system/pleat.service.d/short.conf
systemctl daemon-reload
systemctl restart pleat
systemctl kill --kill-whom=main --signal=STOP pleat
eventually sh -c 'systemctl show -p NRestarts pleat | grep =1 && systemctl is-active pleat'
rm -r /run/systemd/system/pleat.service.d
systemctl daemon-reload

step "The user unit starts, reloads and stops"
systemctl stop pleat lab
mkdir -p "/run/systemd/system/user@.service.d"
printf '[Service]\nEnvironment=XDG_RUNTIME_DIR=/run/user/%%i\n' >"/run/systemd/system/user@.service.d/no-pam.conf"
systemctl daemon-reload
systemctl start "user@$(id -u volunteer)"
user_systemctl start pleat
as_user pleatctl status
user_systemctl reload pleat
user_systemctl stop pleat

step "Removing keeps the settings and the data; purging leaves nothing"
systemctl start pleat
dpkg --remove pleat pleat-server >/dev/null
[[ -e /etc/pleat/config.xml && -e /var/lib/pleat/pleat.db ]]
if systemctl is-active --quiet pleat; then false; fi
dpkg --purge pleat pleat-server >/dev/null
apt-get clean
left=$(traces)
echo "Left: ${left:-nothing}"
[[ -z $left ]]

step "Without a yes, nothing is imported"
install /check/pleat_*.deb
cmp /usr/share/pleat/config.xml /etc/pleat/config.xml
echo Done
