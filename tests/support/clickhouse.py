"""ClickHouse nodes on loopback: its own HTTP and TCP handlers, users and grants, out of chDB.

    with Node(folder) as node:
        Store.connect(node.url)

    with Cluster(folder, shards=2) as cluster:
        store = cluster.store("name")

chDB holds `clickhouse local`, which can listen for as long as a query runs. It has no Keeper, so
nothing is replicated and `ON CLUSTER` does not work. Nor does CREATE USER: users come from XML.
"""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import quote
from xml.sax.saxutils import escape

import clickhouse_connect
import urllib3

from obagent_collector.store import Store
from tests.support.needs import ROOT
from tests.support.waiting import free_port, wait_for

USER, PASSWORD = "tester", "p@ss/word"
# Another Python, to run the nodes on the release of ClickHouse that its chDB holds.
PYTHON = os.environ.get("OBAGENT_TEST_NODE_PYTHON", sys.executable)

_SERVE = """
import sys, chdb
result = chdb._chdb.query(
    "SYSTEM START LISTEN TCP; SYSTEM START LISTEN HTTP; "
    "SELECT sum(sleepEachRow(1)) FROM numbers(86400) SETTINGS max_block_size = 1",
    "TabSeparated",  # It becomes the default over HTTP, where clients count on this one.
    path=sys.argv[1],
)
sys.exit(result.error_message())
"""


def user_xml(name, password, grants=()):
    """With no `grants`, the user may do anything."""
    rights = "".join(f"<query>{escape(grant)}</query>" for grant in grants)
    rights = f"<grants>{rights}</grants>" if grants else "<access_management>1</access_management>"
    return (
        f"<clickhouse><users><{name}><password>{escape(password)}</password>"
        "<networks><ip>127.0.0.1</ip></networks><profile>default</profile>"
        f"{rights}</{name}></users></clickhouse>"
    )


class Node:
    """`stop()` and `start()` make an outage; the ports and the data stay.

    `users` and `config` are XML documents, laid over the defaults as a server's `users.d` and
    `config.d` would be.
    """

    def __init__(self, folder, users=(), config=(), env=None):
        self.folder = Path(folder)
        self.port, self.tcp_port = free_port(), free_port()
        self.users = [user_xml(USER, PASSWORD), *users]
        self.config = list(config)
        self._env = env or {}
        self._process = None

    @property
    def url(self):
        return self.url_as(USER, PASSWORD)

    def url_as(self, user, password):
        return f"http://{user}:{quote(password, safe='')}@127.0.0.1:{self.port}"

    def request(self, sql, user=USER, password=PASSWORD):
        login = urllib3.make_headers(basic_auth=f"{user}:{password}")
        address = f"http://127.0.0.1:{self.port}/"
        return urllib3.request(
            "POST", address, body=sql.encode(), headers=login, retries=False, timeout=120
        )

    def sql(self, sql):
        """The answer as tab-separated text."""
        answer = self.request(sql)
        assert answer.status == 200, answer.data.decode()
        return answer.data.decode().removesuffix("\n")

    def start(self):
        self._configure()
        log = self.folder / "log"
        with log.open("w") as output:
            self._process = subprocess.Popen(
                [PYTHON, "-P", "-c", _SERVE, self.folder / "data"],
                # chDB looks for its configuration in the working directory.
                cwd=self.folder,
                env=os.environ | self._env,
                stdout=output,
                stderr=output,
            )
        try:
            wait_for(lambda: self._process.poll() is not None or self._answers(), timeout_s=120)
            assert self._process.poll() is None, log.read_text()
        except BaseException:
            self.stop()
            raise

    def stop(self):
        self._process.kill()
        self._process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def _answers(self):
        try:
            return self.request("SELECT 1").status == 200
        except urllib3.exceptions.HTTPError:
            return False

    def _configure(self):
        for name, documents in (("users.d", self.users), ("config.d", self.config)):
            (self.folder / name).mkdir(parents=True, exist_ok=True)
            for place, document in enumerate(documents):
                (self.folder / name / f"{place}.xml").write_text(document)
        (self.folder / "users.xml").write_text(
            "<clickhouse><profiles><default/></profiles><users><default><password/>"
            "<networks><ip>127.0.0.1</ip></networks><profile>default</profile>"
            "</default></users></clickhouse>"
        )
        (self.folder / "config.xml").write_text(
            f"<clickhouse><listen_host>127.0.0.1</listen_host><http_port>{self.port}</http_port>"
            f"<tcp_port>{self.tcp_port}</tcp_port>"
            f"<users_config>{self.folder}/users.xml</users_config></clickhouse>"
        )


class Cluster:
    """Shards of one node each, under the name `NAME`."""

    NAME = "main"

    def __init__(self, folder, shards=2, users=(), with_dead_replicas=False):
        self.nodes = [Node(Path(folder) / f"shard-{n}", users) for n in range(shards)]
        dead = [free_port()] if with_dead_replicas else []
        members = "".join(_shard(node.tcp_port, *dead) for node in self.nodes)
        for node in self.nodes:
            node.config.append(
                f"<clickhouse><remote_servers><{self.NAME}>{members}</{self.NAME}>"
                "</remote_servers></clickhouse>"
            )
        self._running = ExitStack()

    def __enter__(self):
        with ExitStack() as started:
            for node in self.nodes:
                started.enter_context(node)
            self._running = started.pop_all()
        return self

    def __exit__(self, *_):
        self._running.close()

    def store(self, database, prices=None, login=(USER, PASSWORD)):
        """A store as `--cluster` opens it, not yet migrated. Only Keeper's part is played here."""
        store = Store.connect(
            self.nodes[0].url_as(*login), cluster=self.NAME, prices=prices, database=database
        )
        connect = store._database._connect
        store._database._connect = lambda: self._without_keeper(connect(), login)
        return store

    def _without_keeper(self, client, login):
        """A statement `ON CLUSTER` goes to each node in turn, and makes plain tables there."""
        command = client.command

        def on_each_node(sql, *arguments, **details):
            if f" ON CLUSTER '{self.NAME}'" not in sql:
                return command(sql, *arguments, **details)
            for node in self.nodes:
                url = node.url_as(*login)
                with clickhouse_connect.get_client(dsn=url, database=client.database) as each:
                    each.command(unreplicated(sql), *arguments, **details)
            return None

        client.command = on_each_node
        return client


def _shard(*ports):
    replicas = (f"<replica><host>127.0.0.1</host><port>{port}</port></replica>" for port in ports)
    return f"<shard><internal_replication>true</internal_replication>{''.join(replicas)}</shard>"


def documented_grants(is_cluster=False):
    """The statements of the manual, as XML takes them."""
    manual = (ROOT / "docs/reference/storage.md").read_text()
    wanted = manual if is_cluster else manual.partition("## On a cluster")[0]
    return re.findall(r"(?m)^(GRANT .*) TO obagent;$", wanted)


def unreplicated(sql):
    """A plain table is told to remember its latest blocks, as a replicated one does by itself."""
    sql = re.sub(r" ON CLUSTER '\w+'", "", sql)
    sql, tables = re.subn(r"Replicated(\w*MergeTree)\('[^']*', '\{replica\}'(?:, )?", r"\1(", sql)
    if tables:
        sql += ", " if re.search(r"\bSETTINGS\b", sql) else " SETTINGS "
        sql += "non_replicated_deduplication_window = 1000"
    return sql
