# The recipes of the shipped weights: `make models/sense.safetensors DATA=folder`. docs/models.md names the data.
# Each builds on the checkpoints that `models` already holds, and otherwise on the shipped ones. Times are for two
# CPU cores without a GPU; the second run of each model had one.

volume = --image $(1).h5:/raw --labels $(1).h5:/labels
REAL = $(call volume,$(DATA)/mouse_train) $(call volume,$(DATA)/fly_train)
ALL = $(REAL) $(call volume,models/generated)
TRAIN = $(BIN)/pathfinder train $(basename $(@F)) --out models
AGAIN = OMP_NUM_THREADS=1 $(TRAIN) --fine-tune --overwrite

models/generated.h5: | .venv/installed
	$(BIN)/pathfinder generate $@ --size 4.608,4.608,1.44 --seed 1

models/generated-wide.h5: | .venv/installed
	$(BIN)/pathfinder generate $@ --size 8.064,8.064,1.44 --seed 1

models/trunk.safetensors: | models/generated.h5
	$(TRAIN) --minutes 25 $(REAL)
	$(AGAIN) --minutes 38 $(ALL)

models/ffn.safetensors: | .venv/installed
	OMP_NUM_THREADS=1 $(TRAIN) --minutes 28 $(REAL) --validation $(DATA)/mouse_val.h5:/raw $(DATA)/mouse_val.h5:/labels

models/sense.safetensors: | models/generated.h5
	$(TRAIN) --minutes 20 $(REAL)
	$(AGAIN) --minutes 32 $(ALL)

models/shape.safetensors: | models/generated-wide.h5
	$(TRAIN) --minutes 14 $(REAL)
	$(AGAIN) --minutes 30 $(REAL) $(call volume,models/generated-wide) \
	  --morphologies $(DATA)/morphologies/fib25_swc.tar.xz --swc-unit 10 \
	  --morphologies $(DATA)/morphologies/microns_swc.tar.xz --swc-unit 1000

models/ranker.safetensors: | models/generated.h5
	OMP_NUM_THREADS=1 $(TRAIN) --minutes 0.3 --config full $(ALL)

models/sam2.safetensors: | .venv/installed
	OMP_NUM_THREADS=1 $(TRAIN) --minutes 60 $(REAL) $(call volume,$(DATA)/mouse_train_6nm)
