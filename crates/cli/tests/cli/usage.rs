//! Flags, and the messages for wrong ones.

use std::process::Stdio;

use graphmill_testing::Papers;

use crate::sandbox::Sandbox;

#[test]
fn a_wrong_value_is_named_before_any_data_is_read() {
    let sandbox = Sandbox::new();
    for (flags, cause) in [
        ("--model gin", "sage, gcn, gat, rgcn"),
        ("--recipe fast", "sage-wide"),
        ("--hidden 0", "--hidden must be at least 1"),
        ("--hidden 99999999999", "--hidden must be at most"),
        ("--hidden -4", "--hidden"),
        ("--dropout 1", "--dropout must be from 0 to below 1"),
        ("--dropout 0.999999999", "--dropout"),
        ("--lr -0.1", "--lr must be a finite number above 0"),
        ("--lr nan", "--lr"),
        ("--weight-decay inf", "--weight-decay"),
        ("--batch-size 0", "--batch-size"),
        ("--epochs 0", "--epochs"),
        ("--threads 0", "--threads"),
        ("--runs 0", "--runs"),
        ("--seed 18446744073709551615", "--seed"),
        ("--num-neighbors 10,-2", "-1 for every neighbour"),
        ("--num-neighbors ten", "such as 15,10,5"),
        ("--num-neighbors 5,5 --num-layers 3", "--num-layers is 3"),
        ("--num-neighbors 5 --fanout 5", "--fanout"),
        ("--heads 2", "--heads needs --model gat"),
        ("--layer-dependency", "needs --sampler labor"),
        ("--batch-dependency 4", "needs --sampler labor"),
        ("--patience 3 --eval-every 0", "--patience needs"),
        ("--featureless mean --embedding-dim 8", "--embedding-dim needs"),
        ("--resume", "--out"),
        ("--checkpoint-every 5", "needs --out"),
        ("--heads 2 --out run", "--heads"),
    ] {
        sandbox.fails(&format!("train nowhere {flags}"), 2, &[cause]);
    }
    assert!(sandbox.list("").is_empty());
}

#[test]
fn a_flag_that_does_not_fit_the_data_is_an_error() {
    let sandbox = Sandbox::with(&Papers::new(60));
    sandbox.add("typed", &Papers { typed: true, ..Papers::new(60) });
    for (words, cause) in [
        ("typed --model gcn", "--model sage, rgcn and rgat can take a typed graph"),
        ("typed --recipe gat", "--model sage, rgcn and rgat can take a typed graph"),
        ("typed --relation-neighbors likes=1,1", "paper:cites:paper"),
        ("typed --relation-neighbors cites=1 --num-neighbors 2,2", "2 layers"),
        ("data --model gat --hidden 10", "multiple of --heads 4"),
        ("data --featureless embedding", "every node type has features"),
        ("data --embedding-dim 8", "--embedding-dim needs"),
        ("data --drop-last", "leaves no batch"),
    ] {
        sandbox.fails(&format!("train {words}"), 2, &[cause]);
    }
    sandbox.add("unlabelled", &Papers { labelled: false, ..Papers::new(60) });
    sandbox.fails("train unlabelled", 1, &["no labels"]);
}

#[test]
fn flags_that_people_know_keep_their_meaning() {
    let sandbox = Sandbox::with(&Papers::new(200));
    sandbox.write(
        "mine.toml",
        "\u{feff}hidden = 99\r\nnum_neighbors = [3, 2]\r\nbatch-size = 50\r\nepochs = 2\r\n",
    );
    sandbox.ok("train data --out run_0 --hidden 8 --num-neighbors 3,2 --batch-size 50 --epochs 2");
    for (number, flags) in (1..).zip([
        "--hidden_channels 8 --num_neighbors=3,2 --batch_size 50 --num_epochs 2",
        "--num-hidden 8 --fanout 2,3 --batch-size 50 --num-epochs 2",
        "--config mine.toml --hidden 8",
    ]) {
        sandbox.ok(&format!("train data --out=run_{number} {flags}"));
        sandbox.assert_same_run("run_0", &format!("run_{number}"));
    }
    sandbox
        .ok("train data --epochs 1 --num-neighbors 4 --num-layers 3")
        .says("4 at hop 2, 4 at hop 3");
    sandbox
        .ok("train data --epochs 1 --recipe gat --model sage")
        .says("sage, 3 layers, hidden 512, dropout");
}

#[test]
fn a_wrong_configuration_file_is_named_with_its_key() {
    let sandbox = Sandbox::new();
    for (text, cause) in
        [("hiden = 3", "hiden"), ("hidden = 'wide'", "hidden"), ("hidden = ", "line 1")]
    {
        sandbox.write("mine.toml", text);
        sandbox.fails("train demo --config mine.toml", 2, &["mine.toml", cause]);
    }
}

#[test]
fn a_loss_that_turns_nan_names_the_learning_rate_and_leaves_the_folder_usable() {
    let sandbox = Sandbox::with(&Papers::new(200));
    sandbox.fails(
        "train data --lr 1e30 --batch-size 10 --out run",
        1,
        &["loss turned NaN", "--lr"],
    );
    sandbox.fails("train data --lr 1e30 --out run", 1, &["NaN or infinite", "--lr"]);
    sandbox.ok("train data --epochs 1 --out run");
}

#[test]
fn a_closed_pipe_does_not_stop_training() {
    let sandbox = Sandbox::with(&Papers::new(200));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let status = sandbox
        .command("train data --epochs 3 --out run")
        .stdout(writer)
        .stderr(Stdio::null())
        .status();
    assert!(status.unwrap().success());
    assert_eq!(sandbox.metrics("run").len(), 4);
}

#[test]
fn each_command_has_an_example_and_is_completed() {
    let sandbox = Sandbox::new();
    let printed =
        |words: &str| String::from_utf8(sandbox.command(words).output().unwrap().stdout).unwrap();
    let (help, script) = (printed("--help"), printed("completions bash"));
    let listed =
        help.lines().skip_while(|it| *it != "Commands:").skip(1).take_while(|it| !it.is_empty());
    let commands: Vec<_> = listed
        .filter_map(|it| it.strip_prefix("  ")?.split(' ').next())
        .filter(|it| !["", "help"].contains(it))
        .collect();
    assert!(commands.len() >= 7 && script.contains("--num-neighbors"));
    for command in commands {
        let help = printed(&format!("{command} --help"));
        assert!(
            help.split_once("Example").unwrap().1.contains(&format!("graphmill {command}")),
            "{command}"
        );
        assert!(script.contains(command));
    }
}

#[test]
fn the_flags_of_a_gpu_are_refused_without_one() {
    let sandbox = Sandbox::with(&Papers::new(50));
    for (flags, cause) in [
        ("--precision tf32", "needs a GPU"),
        ("--features-on pinned", "needs a GPU"),
        ("--graph-on gpu", "needs a GPU"),
        ("--gpu-cache-size 1", "needs a GPU"),
        ("--gpu-memory 1", "needs a GPU"),
        ("--device tpu", "cuda[:N]"),
        ("--device cpu:1", "cuda[:N]"),
        ("--device cpu --mode cuda-cuda-cuda", "contradicts"),
        ("--device cuda:1 --gpus 2", "a GPU of its own"),
    ] {
        sandbox.fails(&format!("train data {flags}"), 2, &[cause]);
    }
    if cfg!(not(feature = "gpu")) {
        sandbox.fails("train data --device cuda", 2, &["built without GPUs", "--features gpu"]);
    }
}
