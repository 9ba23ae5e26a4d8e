"""Routes that start, follow and cancel precompute, training and exports."""

from datetime import UTC, datetime

from fastapi import APIRouter
from starlette.responses import FileResponse

from pathfinder_app.api import team
from pathfinder_app.api.values import Key, Point, Serial
from pathfinder_app.exports.export import EXPORTS_FOLDER
from pathfinder_app.jobs.job_service import chosen
from pathfinder_app.jobs.job_worker import Exporting, Learning, Precomputing, Training
from pathfinder_app.names import TABLE_EXPORTS, Export, Trainable
from pathfinder_app.project import MODELS_FOLDER
from pathfinder_app.server.access import Lead
from pathfinder_app.server.services import Shared
from pathfinder_engine.core.dataset import Dataset
from pathfinder_engine.core.errors import InputError
from pathfinder_engine.core.geometry import Box, box_inside, int3

router = APIRouter(prefix="/api/jobs")

JOBS_LISTED = 50
MOST_REGION_VOXELS = 250_000_000


@router.get("")
def listed(services: Shared, _: Lead) -> team.Jobs:
    """The latest jobs, and the models and training volumes that a new one can name."""
    jobs = services.jobs
    newest = jobs.store.all()[::-1][:JOBS_LISTED]
    return team.Jobs(
        jobs=newest, models=list(jobs.models()), volumes=list(jobs.volumes()), exports=list(jobs.exports())
    )


@router.post("/precompute", status_code=202)
def precompute(services: Shared, caller: Lead, body: team.PrecomputeRequest) -> team.Job:
    models = chosen(body.models, services.jobs.models(), "models") if body.models else None
    return services.jobs.start("Precompute", Precomputing(models), caller.name)


@router.post("/train", status_code=202)
def train(services: Shared, caller: Lead, body: team.TrainRequest) -> team.Job:
    """Fine-tune one network, on labelled volumes or on a proofread region of the project."""
    if body.network is Trainable.SEMANTIC:
        raise InputError("The semantic model learns from classes; train it with `pathfinder train semantic`.")
    if body.network is Trainable.ALL:
        raise InputError("To fine-tune all the models, start the job `learn`.")
    if not body.volumes and not body.box_xyz:
        raise InputError("Training needs a labelled volume or a proofread region.")
    volumes = [chosen(name, services.jobs.volumes(), "training volume") for name in body.volumes]
    box = _region(services.project.dataset, *body.box_xyz) if body.box_xyz else None
    out = services.project.folder / MODELS_FOLDER / body.models
    return services.jobs.start(
        f"Train {body.network}", Training(body.network, body.minutes, out, volumes, box), caller.name
    )


@router.post("/learn", status_code=202)
def learn(services: Shared, caller: Lead, body: team.LearnRequest) -> team.Job:
    """Fine-tune all models on the proofread neurons and, if they beat the present ones, precompute with them."""
    services.project.dataset.require_segmentation()
    return services.jobs.start("Learn from the proofreading", Learning(body.minutes), caller.name)


@router.post("/export", status_code=202)
def export(services: Shared, caller: Lead, body: team.ExportRequest) -> team.Job:
    """Any export of `pathfinder export`, as a zip file in PROJECT/exports."""
    is_volume = body.what in (Export.LABELS, Export.IMAGE)
    usual = "csv" if body.what in TABLE_EXPORTS else "h5" if is_volume else "nml" if body.what is Export.NML else None
    suffix = f".{body.format or usual}" if usual else ""
    name = f"{datetime.now(UTC):%Y%m%d-%H%M%S.%f}"[:-3].replace(".", "") + f"-{body.what}-{body.state}.zip"
    task = Exporting(body.what, suffix, body.state, body.version, services.project.folder / EXPORTS_FOLDER / name)
    return services.jobs.start(f"Export {body.what}", task, caller.name)


@router.get("/exports/{name}", response_class=FileResponse, responses={200: {"content": {"application/zip": {}}}})
def download(services: Shared, _: Lead, name: Key) -> FileResponse:
    return FileResponse(chosen(name, services.jobs.exports(), "export"), filename=name)


@router.delete("/exports/{name}", status_code=204)
def discard(services: Shared, _: Lead, name: Key) -> None:
    chosen(name, services.jobs.exports(), "export").unlink(missing_ok=True)


def _region(dataset: Dataset, low_xyz: Point, high_xyz: Point) -> Box:
    dataset.require_segmentation()
    box = box_inside(dataset.box, int3(low_xyz[::-1]), int3(high_xyz[::-1]))
    if box.voxels > MOST_REGION_VOXELS:
        raise InputError(
            f"A region to train on is held in memory, so it may have at most {MOST_REGION_VOXELS:,} voxels."
        )
    return box


@router.post("/{job_id}/cancel")
def cancel(services: Shared, _: Lead, job_id: Serial) -> team.Job:
    """A precompute keeps what it had finished, and goes on from there when it is started again."""
    return services.jobs.cancel(job_id)
