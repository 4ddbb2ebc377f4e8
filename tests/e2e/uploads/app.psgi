use v5.36;

use Digest::SHA;
use Encode             qw(decode);
use File::Basename     qw(dirname);
use GraphQL::Execution qw(execute);
use GraphQL::Schema;
use JSON::MaybeXS;
use Plack::Request;

use lib dirname(__FILE__) . '/../../../configs/demo/inventory';
use Subgraph qw(read_sdl);

my $json   = JSON::MaybeXS->new(utf8 => 1);
my $schema = GraphQL::Schema->from_doc(read_sdl(dirname(__FILE__) . '/schema.graphql'));
$schema->name2type->{Upload}{parse_value} = sub ($value, @) { return $value };

sub summarize ($file) {
    my $digest = Digest::SHA->new('sha256')->addfile($file->path)->hexdigest;
    return join q{ }, decode('UTF-8', $file->filename), $file->content_type, $digest;
}

my $root = { store => sub ($args, @) { return [ map { summarize($_) } @{ $args->{album}{photos} } ] } };

sub ($env) {
    my $http = Plack::Request->new($env);
    my ($operations, $map) = map { $json->decode($http->body_parameters->{$_}) } qw(operations map);
    for my $name (keys %{$map}) {
        for my $path (@{ $map->{$name} }) {
            my $place = \$operations;
            $place = ref ${$place} eq 'ARRAY' ? \${$place}->[$_] : \${$place}->{$_} for split /[.]/x, $path;
            ${$place} = $http->uploads->{$name};
        }
    }
    my $result = execute($schema, $operations->{query}, $root, undef, $operations->{variables});
    return [ 200, [ 'Content-Type' => 'application/json' ], [ $json->encode($result) ] ];
};
