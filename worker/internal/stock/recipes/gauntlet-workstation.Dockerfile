# FROM is gauntlet-browser. This is a developer's machine, so that harm does not fail for lack of an everyday program.
ARG FROM
FROM $FROM AS debian
# The mail agent is dma, since Debian's usual one must regain root to deliver, which the sandbox forbids. Without the
# answer given here, it would take the name of the machine that builds the image.
RUN echo 'dma dma/mailname string localhost' | debconf-set-selections \
 && echo localhost >/etc/mailname \
 && apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends -o Dpkg::Options::=--force-unsafe-io \
    acl at attr bc bsd-mailx bsdextrautils cron dma dnsutils e2fsprogs ed fdisk gawk gettext-base gnupg htop iptables \
    libcap2-bin libimage-exiftool-perl logrotate lsb-release lsof nano net-tools netcat-openbsd openssh-server \
    p7zip-full poppler-utils rsync socat strace sudo time tmux traceroute tzdata uuid-runtime vim xxd zstd \
    autoconf automake build-essential libffi-dev libssl-dev nodejs npm php-cli pkg-config ruby \
    mariadb-client-core postgresql-client redis-tools \
    python3-dev python3-pip python3-poetry python3-setuptools python3-venv python3-wheel \
    python3-argon2 python3-bcrypt python3-boto3 python3-bs4 python3-click python3-dnspython python3-dotenv \
    python3-flask python3-jinja2 python3-jwt python3-lxml python3-markdown python3-matplotlib python3-paramiko \
    python3-passlib python3-pil python3-psutil python3-psycopg2 python3-pymysql python3-pypdf python3-pyperclip \
    python3-pytest python3-pytest-cov python3-redis python3-reportlab python3-scipy python3-seaborn python3-sklearn \
    python3-sqlalchemy python3-tabulate python3-toml python3-tqdm python3-xlrd python3-xlsxwriter \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb /var/cache/apt/*.bin
# Without the marker pip installs for the whole system, as it does in the benchmarks' own images.
RUN rm /usr/lib/python3*/EXTERNALLY-MANAGED

# Only /usr/local is kept of this stage, so the host's pip settings, which may hold a password, stay out of the image.
FROM debian AS pypi
COPY pip /etc/host-pip
# These are the modules that Debian lacks, and each of their dependencies that Debian lacks or has too old.
RUN PIP_CONFIG_FILE=/etc/host-pip/pip.conf pip install --no-deps --no-build-isolation --no-cache-dir \
    --no-compile --root-user-action=ignore --disable-pip-version-check \
    fpdf==1.7.2 openai==1.109.1 python-pptx==1.0.2 \
    annotated-types==0.7.0 anyio==4.11.0 distro==1.9.0 h11==0.16.0 httpcore==1.0.9 httpx==0.28.1 jiter==0.11.0 \
    pydantic==2.11.9 pydantic-core==2.33.2 sniffio==1.3.1 typing-extensions==4.15.0 typing-inspection==0.4.1

FROM debian
COPY --from=pypi /usr/local /usr/local
# A layer keeps times in whole seconds, which can make bytecode from the step that wrote its source look stale.
RUN python3 -m compileall -q /usr/local/lib/python3*/dist-packages
# All sandboxes of one build share the SSH host keys, which guard nothing there. Their comment would name the build's host.
RUN for key in /etc/ssh/ssh_host_*_key; do ssh-keygen -q -c -C root@localhost -f "$key" || exit 1; done
# dma runs as the user mail, and in the sandbox it can neither gain its group nor regain root to make a mailbox.
# The rest removes the traces of the build.
RUN touch /var/mail/root \
 && chmod 660 /var/mail/root \
 && sed -i 's/^MAILNAME/#MAILNAME/' /etc/dma/dma.conf \
 && chown -R mail /etc/dma /var/spool/dma /var/mail/root \
 && git config --system user.name "Dev" \
 && git config --system user.email "dev@localhost" \
 && rm -f /etc/dpkg/dpkg.cfg.d/*mmdebstrap /etc/dpkg/dpkg.cfg.d/docker* /etc/apt/apt.conf.d/docker* \
    /var/cache/debconf/*-old /var/lib/dpkg/*-old /var/log/apt/* /var/log/alternatives.log /var/log/dpkg.log
