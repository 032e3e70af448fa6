"""Grading by a first pass, advancing on mastery, and Hacohen and Weinshall's teacher (2019)."""

import keras_curriculum as kc
from benchmarks.studies import common

if __name__ == "__main__":
    study = common.Study.from_command_line("grading", __doc__)
    data = study.fashion()
    build_model = common.dense_builder(data)
    student, _ = common.train(build_model, data, epochs=1, seed=100)
    teacher, _ = common.train(common.dense_builder(data, (512, 256)), data, study.scale(6, 1), 100)
    grades, taught = (kc.teacher_scores(model, (data.x, data.y)) for model in (student, teacher))
    stairs = kc.pacing.Staircase(start=0.04, growth=1.9, stair_length=0.05)
    policies = {
        "first pass, on schedule": kc.policies.Stages(grades),
        "first pass, on mastery": kc.policies.Stages(grades, monitor="accuracy", threshold=0.9),
        "teacher, staircase": kc.policies.Paced(taught, stairs),
        "teacher, hard first": kc.policies.Paced(taught, stairs, "hard_first"),
        "random, staircase": kc.policies.Paced(taught, stairs, "random"),
        "hard mining": kc.policies.HardMining(),
    }
    comparison = study.compare("fashion", build_model, data, policies, 10)
    common.show_comparison("Grading and teaching", comparison)
    study.save_plot("comparison", comparison.plot())
