"""Ways in which the controller would spend its budget on looks while another call could get it to the target."""

from helpers import scene, started, thing, use

from surehand.controller.assessment import worth


def test_after_looks_in_vain_over_a_shiny_mat_a_probe_is_worth_more_than_another():
    mat = thing("mat", "white box", (0.54, -0.1), size=(0.3, 0.24, 0.001), transparent=True, fixed=True)
    _, episode = started(scene(mat, thing("target", "red can", (0.54, -0.1), on="mat", size=(0.05, 0.05, 0.05))))
    use(episode, "Imagine", object=episode.situation.target.id)

    def best(tool):
        return next(option for option in episode.assessment.options if option.tool == tool)

    for _ in range(3):
        assert use(episode, "Look", **best("Look").arguments).status == "seen"
    assert episode.situation.stuck is not None
    assert worth(best("MoveTo")) > worth(best("Look"))
