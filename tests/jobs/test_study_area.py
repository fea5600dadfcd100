from wayfolk.jobs.next_location import NextLocationJob


def test_a_study_area_is_no_input_of_rows_yet_its_file_is_kept_from_the_output(tmp_path):
    inputs = {"signalling": {"path": "rows.csv"}, "area": {"path": "city.geojson"}}
    job = NextLocationJob.model_validate(
        {"name": "city", "inputs": inputs}, context={"folder": tmp_path}
    )
    assert list(job.inputs.given()) == ["signalling"]
    assert tmp_path / "city.geojson" in job.input_paths
