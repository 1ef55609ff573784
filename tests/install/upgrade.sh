# shellcheck shell=bash
# An upgrade from the released packages while a unit folds. tests/install/run starts it on a clean Debian 12.
# shellcheck source=tests/install/common.sh
source /check/common.sh

step "The released packages fold a unit"
install /check/released/*.deb
pleatd --version
eventually pleatctl set cpus 1
pleatctl set core-priority normal
serve_water 1
fingerprint=$(openssl x509 -in /check/root.pem -noout -fingerprint -sha256)
eventually pleatctl join http://127.0.0.1:8080 --fingerprint "$fingerprint"
systemctl restart pleat
eventually sh -c 'systemctl show --value -p StatusText pleat | grep "folding project 1 at [1-9]"'
cp /etc/pleat/config.xml /check/before.xml

step "Today's packages finish it, with the same settings and no step repeated"
before=$(systemctl show --value -p InvocationID pleat)
install /check/pleat_*.deb /check/pleat-server_*.deb
pleatd --version
systemctl restart lab
eventually has_done 1
stopped=$(journalctl --output cat "_SYSTEMD_INVOCATION_ID=$before" | steps | tail -n 1)
resumed=$(steps </var/lib/pleat/log.txt | sed -n 1p)
echo "Last reported before the upgrade: step $stopped. Resumed at: step $resumed"
((stopped > 0 && resumed >= stopped && resumed < 10000))
cmp /check/before.xml /etc/pleat/config.xml
pleat-server status /check/lab --json | grep -Eq '"failed": ?0\b'
echo Done
