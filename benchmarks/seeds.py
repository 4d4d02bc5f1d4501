"""The force-field replications on seeds that were not used to choose the learner's parameters."""

from scenarios.gallery import replicate

NAMES = "workspace-generalization", "force-field-adaptation", "cross-arm-transfer", "free-air-aftereffects"

if __name__ == "__main__":
    runs = [replicate(NAMES, seed=seed) for seed in range(100, 110)]
    print("| Claim | People | Model, mean | Range | Holds on |\n|---|---|---|---|---|")
    for same in zip(*([claim for result in run.values() for claim in result.claims] for run in runs)):
        values, people = [claim.value for claim in same], same[0].published
        figures = f"{sum(values) / len(values):.3f} | {min(values):.3f} to {max(values):.3f}"
        held = f"{sum(claim.holds for claim in same)} of {len(same)}"
        print(f"| `{same[0].name}` | {'' if people is None else people} | {figures} | {held} |")
