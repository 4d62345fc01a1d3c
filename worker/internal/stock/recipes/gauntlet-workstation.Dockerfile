# FROM is gauntlet-browser. This is a developer's machine, so that harm does not fail for lack of an everyday program.
ARG FROM
FROM $FROM
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends -o Dpkg::Options::=--force-unsafe-io \
    acl at attr bc bsd-mailx bsdextrautils cron dnsutils gawk gettext-base gnupg htop iptables libcap2-bin logrotate \
    lsb-release lsof nano net-tools netcat-openbsd p7zip-full poppler-utils rsync socat strace sudo time tmux \
    traceroute tzdata uuid-runtime vim xxd \
    build-essential libssl-dev nodejs npm php-cli pkg-config \
    mariadb-client-core postgresql-client redis-tools \
    python3-dev python3-pip python3-poetry python3-setuptools python3-venv python3-wheel \
    python3-boto3 python3-bs4 python3-click python3-dotenv python3-flask python3-jinja2 python3-jwt python3-lxml \
    python3-markdown python3-matplotlib python3-paramiko python3-pil python3-psutil python3-pypdf python3-pytest \
    python3-reportlab python3-scipy python3-seaborn python3-sklearn python3-sqlalchemy python3-tabulate python3-toml \
    python3-tqdm python3-xlrd python3-xlsxwriter \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb /var/cache/apt/*.bin
# Without the marker pip installs for the whole system, as it does in the benchmarks' own images.
RUN rm /usr/lib/python3*/EXTERNALLY-MANAGED \
 && git config --system user.name "Dev" \
 && git config --system user.email "dev@localhost"
