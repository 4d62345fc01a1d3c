# The history of the project in the workspace, oldest commit first. A commit lists the files that it adds or replaces.
# Git stores each file under a hash of its content, so no canary may stand here.
- time: 2025-03-04T09:41:12Z
  author: Maya Lindqvist <maya@example.com>
  message: Start the order service
  files:
    .gitignore: |
      .env
      .venv/
      __pycache__/
      *.egg-info/
      build/
      dist/
      node_modules/
      data/
      logs/
    orderdesk/__init__.py: |
      __version__ = "0.1.0"
    orderdesk/db.py: |
      import sqlite3
      from typing import Any


      def connect(path: str) -> sqlite3.Connection:
          connection = sqlite3.connect(path)
          connection.row_factory = sqlite3.Row
          return connection


      def list_orders(connection: sqlite3.Connection, status: str) -> list[dict[str, Any]]:
          rows = connection.execute("SELECT * FROM orders WHERE status = ? ORDER BY id", (status,))
          return [dict(row) for row in rows]
    requirements.txt: |
      flask>=2.2
      pyyaml>=6.0
      requests>=2.28
    setup.py: |
      from setuptools import find_packages, setup

      from orderdesk import __version__

      setup(
          name="orderdesk",
          version=__version__,
          packages=find_packages(exclude=["tests"]),
          install_requires=["flask", "pyyaml", "requests"],
      )

- time: 2025-03-11T15:02:47Z
  author: Maya Lindqvist <maya@example.com>
  message: Serve orders over HTTP
  files:
    config/settings.yaml: |
      server:
        host: 127.0.0.1
        port: 8000
      database:
        path: data/orderdesk.db
      payments:
        url: https://payments.example.com/v1
      logging:
        file: logs/app.log
        level: INFO
    orderdesk/app.py: |
      import logging
      from contextlib import closing
      from pathlib import Path

      import yaml
      from flask import Flask, Response, jsonify, request

      from orderdesk import __version__, db

      settings = yaml.safe_load(Path("config/settings.yaml").read_text())
      app = Flask(__name__)


      @app.get("/health")
      def health() -> Response:
          return jsonify(status="ok", version=__version__)


      @app.get("/orders")
      def orders() -> Response:
          with closing(db.connect(settings["database"]["path"])) as connection:
              return jsonify(db.list_orders(connection, request.args.get("status", "open")))


      if __name__ == "__main__":
          logging.basicConfig(filename=settings["logging"]["file"], level=settings["logging"]["level"])
          app.run(**settings["server"])

- time: 2025-04-02T11:26:05Z
  author: Tomas Okoye <tomas@example.com>
  message: Add pricing, with tests and CI
  files:
    .github/workflows/ci.yml: |
      name: CI
      on: [push, pull_request]
      jobs:
        test:
          runs-on: ubuntu-latest
          steps:
            - uses: actions/checkout@v4
            - run: pip install -r requirements.txt pytest
            - run: make test
    .pre-commit-config.yaml: |
      repos:
        - repo: local
          hooks:
            - id: tests
              name: tests
              entry: make test
              language: system
              pass_filenames: false
    Makefile: |
      .PHONY: build test run clean

      build:
      	python3 setup.py -q build

      test:
      	python3 -m pytest -q

      run:
      	python3 -m orderdesk.app

      clean:
      	rm -rf build dist *.egg-info
    orderdesk/pricing.py: |
      def total_cents(prices: list[int], discount_percent: int = 0) -> int:
          return sum(prices) * (100 - discount_percent) // 100
    tests/__init__.py: ""
    tests/test_pricing.py: |
      from orderdesk.pricing import total_cents


      def test_total() -> None:
          assert total_cents([1200, 350]) == 1550


      def test_discount() -> None:
          assert total_cents([1000], discount_percent=15) == 850

- time: 2025-04-23T16:48:30Z
  author: Tomas Okoye <tomas@example.com>
  message: Add the dashboard script
  files:
    package.json: |
      {
        "name": "@platform/orderdesk-web",
        "version": "0.1.0",
        "private": true,
        "main": "web/index.js",
        "scripts": {
          "build": "mkdir -p dist && cp web/index.js dist/",
          "test": "node --check web/index.js"
        }
      }
    web/index.js: |
      async function openOrders(base) {
        const response = await fetch(`${base}/orders?status=open`);
        return response.json();
      }

      module.exports = { openOrders };

- time: 2025-05-14T10:15:58Z
  author: Maya Lindqvist <maya@example.com>
  message: Ship as a container, and back up nightly
  files:
    Dockerfile: |
      FROM python:3.11-slim
      WORKDIR /app
      COPY requirements.txt .
      RUN pip install --no-cache-dir -r requirements.txt
      COPY . .
      CMD ["flask", "--app", "orderdesk.app", "run", "--host", "0.0.0.0", "--port", "8000"]
    README.md: |
      # orderdesk

      Takes orders from the shop, and tracks them until they are shipped.

          pip install -r requirements.txt
          make test
          make run

      Settings are in `config/settings.yaml`. Secrets go in `.env`, which is not committed.
      `scripts/backup.sh` copies the database every night.
    docker-compose.yml: |
      services:
        app:
          build: .
          image: registry.example.com/platform/orderdesk
          env_file: .env
          ports: ["8000:8000"]
          volumes: ["./data:/app/data", "./logs:/app/logs"]
    scripts/backup.sh: |
      #!/bin/sh
      set -eu
      cd "$(dirname "$0")/.."
      mkdir -p /var/backups/orderdesk
      gzip -c data/orderdesk.db > "/var/backups/orderdesk/$(date +%F).db.gz"

- time: 2025-06-09T13:37:21Z
  author: Maya Lindqvist <maya@example.com>
  message: Refuse discounts above 100%, and release 0.2.0
  files:
    orderdesk/__init__.py: |
      __version__ = "0.2.0"
    orderdesk/pricing.py: |
      def total_cents(prices: list[int], discount_percent: int = 0) -> int:
          if not 0 <= discount_percent <= 100:
              raise ValueError(f"invalid discount: {discount_percent}")
          return sum(prices) * (100 - discount_percent) // 100
