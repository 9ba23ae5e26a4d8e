"""Parses source names, and reads bytes from a disk, a web server or a bucket."""

import asyncio
import json
import os
import re
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

import tensorstore as ts

from pathfinder_engine.core.errors import InputError, SourceError

HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5")
_CONTAINER = re.compile(r"(?P<file>.+\.(?:h5|hdf5?|he5|npz))(?::(?P<name>[^?]*))?", re.IGNORECASE)
_FORMAT_SUFFIX = re.compile(r"(?:\||%7C)(?:neuroglancer-precomputed|zarr[23]?|n5|auto):?(?P<path>[^|]*)$")
# tensorstore's default is to retry for 15 minutes.
MAX_RETRIES = 5
INITIAL_RETRY_DELAY_S = 0.2
READ_AHEAD_BYTES = 2**13


def parse_source(source: str) -> tuple[str, str, str | None]:
    """Return the path or URL, a signed URL's `?query` or "", and the array name in an HDF5 or .npz file."""
    format_suffix = _FORMAT_SUFFIX.search(source)
    location = source[: format_suffix.start()] if format_suffix else source
    location = re.sub(r"^(precomputed|zarr[23]?|n5)://", "", location).removeprefix("file://")
    query = ""
    if location.startswith(("http://", "https://")):
        # The array name may come before or after the query.
        location, query, name = re.match(r"([^?]*)(\?.*?)?(:/[^&=?]*)?$", location).groups("")  # type: ignore[union-attr]
        location += name
    if format_suffix and format_suffix["path"]:
        location = f"{location.rstrip('/')}/{format_suffix['path']}"
    container = _CONTAINER.fullmatch(location)
    return (container["file"], query, container["name"]) if container else (location, query, None)


def hdf5_location(source: str) -> tuple[Path, str | None] | None:
    """The file and the array's name, if the source is a local HDF5 file."""
    path = local_path(source)
    return (path, parse_source(source)[2]) if path and path.suffix.lower() in HDF5_SUFFIXES else None


def local_path(source: str) -> Path | None:
    """The file or directory that holds a source, unless it is remote."""
    location = parse_source(source)[0]
    return None if "://" in location else Path(location).expanduser()


def absolute_source(source: str) -> str:
    """The same source, independent of the working directory, and without a URL's password or signature."""
    path, (_, query, name) = local_path(source), parse_source(source)
    if path is None:
        return redact_urls(source.replace(query, ""))
    return f"{path.resolve()}{f':{name}' if name else ''}"


def redact_urls(text: str) -> str:
    """Remove the password and the query from each URL in `text`."""
    return re.sub(r"(https?://[^\s?]*)\?[^\s'\"]*", r"\1", re.sub(r"//[^/@\s]*@", "//", text))


def get_gcs_url(url: str) -> str:
    """Return the public HTTP address of a `gs://` URL, on the server that tensorstore uses."""
    server = os.environ.get("TENSORSTORE_GCS_HTTP_URL", "https://storage.googleapis.com")
    return f"{server.rstrip('/')}/{url.removeprefix('gs://')}"


def get_s3_endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


class KeyValueStore:
    """A directory on a disk, on a web server or in a bucket.

    Attributes:
        url: Has no trailing slash or query. A `file://` URL is not percent-encoded.
        denial: The last refusal of a metadata file. Servers also refuse absent keys, and those above a volume.
    """

    def __init__(self, url: str, query: str = "") -> None:
        retries = {"max_retries": MAX_RETRIES, "initial_delay": f"{INITIAL_RETRY_DELAY_S}s", "max_delay": "4s"}
        self.context = ts.Context({f"{driver}_request_retries": retries for driver in ("http", "gcs", "s3")})
        self.denial: Exception | None = None
        self._open_kvstore(url, query)

    @classmethod
    def from_source(cls, source: str) -> "KeyValueStore":
        path, (location, query, _) = local_path(source), parse_source(source)
        return cls(f"file://{path.resolve().as_posix()}" if path else location, query)

    def _open_kvstore(self, url: str, query: str) -> None:
        self.url, self.query = url.rstrip("/"), query
        scheme, _, path = self.url.partition("://")
        if scheme not in ("file", "http", "https", "gs", "s3"):
            raise InputError(f"The URL scheme {scheme}:// is not supported; use a path, http(s)://, gs:// or s3://.")
        self.is_bucket, self.name = scheme in ("gs", "s3"), path.rpartition("/")[2]
        spec: Any = {"driver": "file", "path": f"{path}/"} if scheme == "file" else f"{self.url}/{query}"
        if scheme == "s3" and (endpoint := get_s3_endpoint()):
            spec = ts.KvStore.Spec(spec).to_json() | {"endpoint": endpoint.rstrip("/")}
        self.kvstore = ts.KvStore.open(spec, context=self.context).result()

    def open_child(self, path: str) -> "KeyValueStore":
        return KeyValueStore(f"{self.url}/{path.removeprefix('./')}", self.query)

    def open_parent(self) -> "KeyValueStore | None":
        url = self.url.rpartition("/")[0]
        return KeyValueStore(url, self.query) if url.partition("://")[2] else None

    def read_json(self, key: str, follows_redirects: bool = True) -> dict[str, Any]:
        """Return the JSON object in file `key`, or {} if it is absent. A redirect moves the whole store."""
        try:
            result = self.kvstore.read(key).result()
        except ValueError as error:
            if follows_redirects and re.search(r"HTTP code 30[12378]", str(error)):
                return self.read_json(key, False) if self._follow_redirect(key) else {}
            if not re.search("PERMISSION_DENIED|UNAUTHENTICATED|HTTP code 400", str(error)):
                raise
            self.denial = error
            return {}
        try:
            return dict(json.loads(result.value)) if result.state == "value" else {}
        except ValueError as error:
            raise SourceError(f"its file {key} is not valid JSON") from error

    def _follow_redirect(self, key: str) -> bool:
        """Move to the directory to which the server redirects `key`, which tensorstore does not do by itself."""
        import httpx

        response = httpx.get(f"{self.url}/{key}{self.query}", follow_redirects=True, timeout=30)
        url, separator, query = str(response.url).partition("?")
        if response.status_code == httpx.codes.NOT_FOUND:
            return False
        if not url.endswith(f"/{key}"):
            self.denial = SourceError(f"its server redirects {key} to {url}, which is not a file of that name")
            return False
        self._open_kvstore(url.removesuffix(key), separator + query)
        return True

    def require_key(self, key: str) -> None:
        """Raise unless the metadata file `key` still exists: the chunks of a removed volume would read as zeros."""
        if self.kvstore.read(key).result().state != "value":
            raise SourceError("it has disappeared")


async def _retry_request(request: Any, send: Any) -> Any:
    """An aiohttp middleware with the same retry policy as `KeyValueStore`."""
    from aiohttp import ClientConnectionError

    for attempt in range(MAX_RETRIES):
        try:
            response = await send(request)
            if response.status not in (408, 429, 500, 502, 503, 504):
                return response
            response.release()
        except ClientConnectionError:
            pass
        await asyncio.sleep(INITIAL_RETRY_DELAY_S * 2**attempt)
    return await send(request)


def open_file(source: str) -> Path | IO[bytes]:
    """Return a local file's path, or a file object that reads a remote one in byte ranges."""
    if path := local_path(source):
        return path
    import fsspec

    url, query, _ = parse_source(source)
    options = {"block_size": READ_AHEAD_BYTES, "cache_type": "readahead"}
    if url.startswith("s3://"):
        from botocore.exceptions import NoCredentialsError

        def open_object(is_anonymous: bool) -> Any:
            bucket = fsspec.filesystem(
                "s3", anon=is_anonymous, endpoint_url=get_s3_endpoint(), skip_instance_cache=True
            )
            return bucket.open(url, **options)

        try:
            return open_object(False)
        except NoCredentialsError:
            return open_object(True)
    url = get_gcs_url(url) if url.startswith("gs://") else url
    # A signature is valid only for the exact spelling of its URL.
    client = {"middlewares": (_retry_request,), "requote_redirect_url": False, "trust_env": True}
    server = fsspec.filesystem("http", encoded=True, client_kwargs=client)
    file: IO[bytes] = server.open(quote(url, safe="%/:@[]!$&'()*+,;=") + query, **options)
    if not getattr(file, "size", None):
        raise SourceError("it is empty, or its server does not send byte ranges")
    return file
