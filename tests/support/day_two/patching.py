"""A newer package for an etcd member, from a repository on its own disk."""

_OFFER = r"""set -e
mkdir -p /srv/repository/probe/DEBIAN /etc/apt/sources.list.d
cd /srv/repository
for version in 1 2; do
  printf '%s: %s\n' Package probe Version $version Architecture all Maintainer - Description - >probe/DEBIAN/control
  dpkg-deb --build probe probe-$version.deb
done
dpkg --install probe-1.deb
{
  dpkg-deb --field probe-2.deb
  printf '%s: %s\n' Filename probe-2.deb Size $(stat -c %s probe-2.deb) SHA256 $(sha256sum <probe-2.deb | cut -c -64)
} >Packages
rm -f /etc/apt/sources.list.d/*
echo 'deb [trusted=yes] file:/srv/repository ./' >/etc/apt/sources.list
"""


def offer(member):
    member.run(_OFFER)


def installed(member):
    return member.run("dpkg-query --show --showformat '${Version}' probe")
