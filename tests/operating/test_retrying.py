"""The server answers again what it could not answer while its database was busy."""

import asyncio

import httpx
import pytest
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from wayfolk.deployments import server


@pytest.mark.parametrize(("collisions", "status", "tries"), [(0, 201, 1), (2, 201, 3), (9, 503, 4)])
def test_a_busy_answer_is_tried_again_with_the_same_body(monkeypatch, collisions, status, tries):
    monkeypatch.setattr(server, "PAUSES_S", (0, 0, 0))
    bodies = []

    async def create(request):
        bodies.append(await request.body())
        if len(bodies) <= collisions:
            raise OSError("database is locked")
        return Response(status_code=201)

    busy = {Exception: lambda request, error: Response(status_code=503)}
    app = Starlette(routes=[Route("/", create, methods=["POST"])], exception_handlers=busy)
    transport = httpx.ASGITransport(server.Retrying(app), raise_app_exceptions=False)
    answer = asyncio.run(httpx.AsyncClient(transport=transport).post("http://app/", content=b"job"))
    assert (answer.status_code, bodies) == (status, [b"job"] * tries)
