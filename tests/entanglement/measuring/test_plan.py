from entanglement.data import load_dataset
from entanglement.measuring.plan import plan_pairs


def test_many_classes_share_the_work_of_ten(gaussians):
    plan = plan_pairs(load_dataset(*gaussians((200,) * 100)), [], None, seed=0)
    assert (len(plan.pairs), plan.per_class) == (4950, 95)
