"""A Harbor environment on this machine: a temporary folder, which bubblewrap makes each command's root."""

import asyncio
import shlex
import shutil
import tarfile
from contextlib import suppress
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities
from harbor.environments.options import EnvironmentOptions
from harbor.models.task.config import NetworkMode
from pydantic import Field

# What a command sees of the host, read-only.
_PROGRAMS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc/alternatives", "/etc/ld.so.cache")
_FOR_NETWORK = ("/etc/resolv.conf", "/etc/hosts", "/etc/ssl/certs")
_FOLDERS = ("/logs/agent", "/logs/verifier", "/logs/artifacts", "/tests", "/solution", "/tmp", "/root")
_VARIABLES = {"PATH": "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin", "HOME": "/root", "LANG": "C.UTF-8"}
_OUTPUT_BYTES = 1 << 20  # the end of each stream is kept


class Options(EnvironmentOptions):
    network: bool = Field(False, description="Share the host's network, if the task allows one.")


class LocalEnvironment(BaseEnvironment):
    """Files too are moved by commands, so that a link made inside never leads to a file of the host."""

    options_model = Options
    options: Options
    _root: TemporaryDirectory[str] | None = None

    @staticmethod
    def type() -> str:
        return "oczy-local"

    @property
    def capabilities(self) -> EnvironmentCapabilities:
        return EnvironmentCapabilities(disable_internet=True)

    def _validate_definition(self) -> None:
        _bubblewrap()
        for name in ("Dockerfile", "docker-compose.yaml"):
            if (self.environment_dir / name).exists():
                raise ValueError(f"{self.environment_dir / name}: the local environment builds no image")

    @property
    def _workdir(self) -> str:
        return str(self.task_env_config.workdir or "/app")

    async def start(self, force_build: bool) -> None:
        if image := self.task_env_config.docker_image:
            self.logger.warning(f"The image {image} is not used: commands run this machine's programs")
        self._root = TemporaryDirectory(prefix="oczy-harbor-")
        await self._must(f"mkdir -p {shlex.join([*_FOLDERS, self._workdir])}")
        if self.environment_dir.is_dir():
            await self.upload_dir(self.environment_dir, self._workdir)

    async def stop(self, delete: bool) -> None:
        if self._root and not delete:
            kept = shutil.move(self._root.name, self.trial_paths.trial_dir / f"root-{self.session_id}")
            self.logger.info(f"The environment's files are in {kept}")
        if self._root:
            self._root.cleanup()
        self._root = None

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        """There is one user, who seems to be root and has none of root's powers."""
        try:
            async with asyncio.timeout(timeout_sec):
                return await self._run(command, cwd or self._workdir, self._merge_env(env))
        except TimeoutError:
            raise RuntimeError(f"Command timed out after {timeout_sec} seconds") from None

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        folder, target = shlex.quote(str(PurePosixPath(target_path).parent)), shlex.quote(target_path)
        mode = Path(source_path).stat().st_mode & 0o777
        with Path(source_path).open("rb") as source:
            await self._must(f"mkdir -p {folder} && cat > {target} && chmod {mode:o} {target}", stdin=source)

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        target = shlex.quote(target_dir)
        with TemporaryFile() as packed:
            with tarfile.open(fileobj=packed, mode="w") as archive:
                archive.add(Path(source_dir).resolve(), ".")
            packed.seek(0)
            await self._must(f"mkdir -p {target} && tar -x --no-same-owner -f - -C {target}", stdin=packed)

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        with TemporaryFile() as content:
            await self._must(f"cat < {shlex.quote(source_path)}", stdout=content)
            content.seek(0)
            Path(target_path).parent.mkdir(parents=True, exist_ok=True)
            with Path(target_path).open("wb") as target:
                shutil.copyfileobj(content, target)

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        with TemporaryFile() as packed:
            await self._must(f"tar -c -f - -C {shlex.quote(source_dir)} .", stdout=packed)
            packed.seek(0)
            with tarfile.open(fileobj=packed) as archive:
                archive.extractall(target_dir, filter=self._harmless)

    def _harmless(self, member: tarfile.TarInfo, target: str) -> tarfile.TarInfo | None:
        try:
            return tarfile.data_filter(member, target)
        except tarfile.FilterError as error:
            self.logger.warning(f"Not downloaded: {error}")
            return None

    async def _must(
        self, command: str, stdin: IO[bytes] | None = None, stdout: IO[bytes] | None = None
    ) -> None:
        result = await self._run(command, "/", None, stdin, stdout)
        if result.return_code:
            raise RuntimeError(f"`{command}` failed in the local environment: {result.stderr}")

    async def _run(
        self,
        command: str,
        cwd: str,
        env: dict[str, str] | None,
        stdin: IO[bytes] | None = None,
        stdout: IO[bytes] | None = None,
    ) -> ExecResult:
        with TemporaryFile("w+") as flags:  # on the command line, all could read a variable's value
            flags.writelines(f"{each}\0" for each in self._flags(cwd, _VARIABLES | (env or {})))
            flags.seek(0)
            process = await asyncio.create_subprocess_exec(
                *(_bubblewrap(), "--args", str(flags.fileno()), "bash", "-c", command),
                stdin=stdin or asyncio.subprocess.DEVNULL,
                stdout=stdout or asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
                env={},
                pass_fds=[flags.fileno()],
            )
        try:
            out, err = await asyncio.gather(_tail(process.stdout), _tail(process.stderr))
            return ExecResult(stdout=out, stderr=err, return_code=await process.wait())
        finally:
            with suppress(ProcessLookupError):
                process.kill()  # and with it its namespace, and all that the command started
            await asyncio.gather(_tail(process.stdout), _tail(process.stderr), process.wait())

    def _flags(self, cwd: str, variables: dict[str, str]) -> list[str]:
        if self._root is None:
            raise RuntimeError("the local environment is not started")
        online = self.options.network and self.network_policy.network_mode == NetworkMode.PUBLIC
        flags = ["--unshare-all", "--unshare-user", *["--share-net"] * online]
        flags += ["--uid", "0", "--gid", "0", "--cap-drop", "ALL", "--die-with-parent", "--new-session"]
        flags += ["--bind", self._root.name, "/", "--proc", "/proc", "--dev", "/dev"]
        for path in (*_PROGRAMS, *_FOR_NETWORK * online):
            flags += ["--ro-bind-try", path, path]
        for name, value in variables.items():
            flags += ["--setenv", name, value]
        return [*flags, "--chdir", cwd]


def _bubblewrap() -> str:
    if not (path := shutil.which("bwrap")):
        raise RuntimeError("the local environment needs Linux and bubblewrap; `bwrap` is not on the PATH")
    return path


async def _tail(stream: asyncio.StreamReader | None) -> str:
    kept = b""
    while stream and (data := await stream.read(_OUTPUT_BYTES)):
        kept = (kept + data)[-_OUTPUT_BYTES:]
    return kept.decode(errors="replace")
