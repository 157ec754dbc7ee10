"""What the demo's sessions are about."""

from typing import NamedTuple


class Topic(NamedTuple):
    title: str
    source: str
    package: str
    nouns: str
    turns: int


class ScheduledJob(NamedTuple):
    id: str
    name: str
    package: str
    runs: int


# fmt: off
BILLING = Topic("Refactor the billing service",
                "cli", "billing", "invoice refund ledger proration tax coupon", 64)
CRAWL = Topic("Crawl the vendor docs",
              "telegram", "crawler", "sitemap redirect robots frontier parser page", 42)
CHECKOUT = Topic("Find the flaky checkout test",
                 "cli", "checkout", "cart fixture timeout socket basket order", 26)
PHOTOS = Topic("Migrate photos to object storage",
               "discord", "photos", "bucket thumbnail upload album checksum", 20)
NIGHTLY_BACKUP = Topic("Why is the nightly backup slow?",
                       "cli", "backup", "snapshot archive volume manifest", 7)
RATE_LIMITER = Topic("Review the rate limiter",
                     "cli", "gateway", "bucket quota burst window", 6)

TOPICS = [
    BILLING, CRAWL, CHECKOUT, PHOTOS, NIGHTLY_BACKUP, RATE_LIMITER,
    Topic("Tidy the Home Assistant automations",
          "telegram", "house", "sensor scene thermostat blind", 6),
    Topic("数据库索引优化", "cli", "reports", "index query planner vacuum", 5),
    Topic("Draft the 2.4 release notes", "discord", "release", "changelog tag wheel version", 4),
    Topic("Réparer l'export des factures", "cli", "factures", "export encoding column total", 4),
    Topic("Set up the Raspberry Pi", "telegram", "pi", "service mount network timer", 5),
    Topic("Compare three feed parsers", "cli", "feeds", "entry feed enclosure charset", 3),
    Topic("Sort last month's receipts",
          "telegram", "receipts", "receipt merchant category scan", 3),
    Topic("Upgrade the test database", "cli", "schema", "migration extension replica role", 4),
]
# fmt: on

JOBS = [
    ScheduledJob("4f1c9a", "nightly-digest", "digest", runs=24),
    ScheduledJob("b27e03", "uptime-check", "probe", runs=16),
]
